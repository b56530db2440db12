#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <thread>

#include "tests/kernels/device/sample_kernels.h"
#include "tests/kernels/device/sizes.h"
#include "tests/support/device_test.h"

namespace hearth {
namespace {

using Launch = testing::DeviceTest;

template <class T>
std::vector<T> RandomValues(int64_t count) {
  std::mt19937 random(count);
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(random() % 1000);
  return values;
}

TEST_P(Launch, VisitsEachElementOnceAndNoOther) {
  for (const int threads : {1, 2, 7}) {
    Reopen({.threads = threads});
    for (const int64_t size : testing::AwkwardSizes(1 << 15)) {
      std::vector<int64_t> values = RandomValues<int64_t>(size + 2);
      Buffer<int64_t> buffer = stream().ToDevice(values);
      samples::AddIndex(stream(), buffer.span().subspan(1, size), size % 2 == 0 ? 1 : 5000);
      for (int64_t i = 0; i < size; ++i) values[i + 1] += i;
      ASSERT_EQ(Read(buffer), values) << size;
    }
  }
}

TEST_P(Launch, IsCountedUnlessItIsEmpty) {
  Buffer<int64_t> buffer = stream().AllocateZeros<int64_t>(3);
  samples::AddIndex(stream(), {});
  EXPECT_EQ(stream().counters().launches, 0);
  samples::AddIndex(stream(), buffer);
  EXPECT_EQ(stream().counters().launches, 1);
  EXPECT_OK(stream().Synchronize());
}

TEST_P(Launch, SeveralStreamsShareOneDevice) {
  constexpr int kRounds = 200;
  constexpr int kCount = 301;
  Reopen({.threads = 3});
  std::vector<absl::StatusOr<std::vector<int64_t>>> results(4);
  std::vector<std::thread> threads;
  threads.reserve(results.size());
  for (auto& result : results) {
    threads.emplace_back([this, &result] {
      const std::unique_ptr<Stream> own = device().NewStream();
      Buffer<int64_t> values = own->AllocateZeros<int64_t>(kCount);
      for (int round = 0; round < kRounds; ++round) samples::AddIndex(*own, values, 1000);
      result = own->ToHost(values);
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (const auto& result : results) {
    ASSERT_OK(result);
    for (int64_t i = 0; i < kCount; ++i) ASSERT_EQ((*result)[i], kRounds * i);
  }
}

TEST_P(Launch, BlockSumsMayFollowOneAnother) {
  constexpr int kWidth = 128;
  constexpr int kRounds = 5;
  std::vector<int64_t> rows = RandomValues<int64_t>(int64_t{3} * kWidth);
  Buffer<int64_t> buffer = stream().ToDevice(rows);
  samples::SumOthers(stream(), buffer, kRounds);
  for (auto row = rows.begin(); row != rows.end(); row += kWidth) {
    for (int round = 0; round < kRounds; ++round) {
      const int64_t total = std::accumulate(row, row + kWidth, int64_t{0});
      std::transform(row, row + kWidth, row, [total](int64_t value) { return total - value; });
    }
  }
  EXPECT_EQ(Read(buffer), rows);
}

TEST_P(Launch, ShufflesScanEachWarp) {
  std::vector<int32_t> rows = RandomValues<int32_t>(int64_t{7} * 32);
  Buffer<int32_t> buffer = stream().ToDevice(rows);
  samples::ScanRows(stream(), buffer);
  for (auto row = rows.begin(); row != rows.end(); row += 32) std::partial_sum(row, row + 32, row);
  EXPECT_EQ(Read(buffer), rows);
}

TEST_P(Launch, StructsWithPaddingAreBuiltAndCopied) {
  constexpr int64_t kWidth = 41;
  const std::vector<int16_t> rows = RandomValues<int16_t>(100 * kWidth);
  const Buffer<int16_t> buffer = stream().ToDevice(rows);
  const std::vector<samples::Padded> built = Read(samples::BuildPadded(stream(), buffer));
  ASSERT_EQ(built.size(), 100);
  for (int i = 0; i < 100; ++i) {
    EXPECT_EQ(built[i].tag, i);
    EXPECT_EQ(built[i].root, std::sqrt(i));
    EXPECT_THAT(built[i].copied, ::testing::ElementsAreArray(&rows[i * kWidth], kWidth));
  }
}

HEARTH_ON_EVERY_DEVICE(Launch);

}  // namespace
}  // namespace hearth
