#include "kernels/device/stream.h"

#include <algorithm>
#include <limits>

#include "kernels/device/algorithms.h"
#include "tests/kernels/device/sample_kernels.h"
#include "tests/support/device_test.h"

namespace hearth {
namespace {

using ::absl::StatusCode;
using ::testing::ElementsAre;
using testing::FailsWith;

using Streams = testing::DeviceTest;

TEST_P(Streams, CopiesAreCountedOnlyWhenTheyCrossToOrFromTheHost) {
  const Buffer<int32_t> source = stream().ToDevice(std::vector<int32_t>{4, 5, 6});
  Buffer<int32_t> target = stream().AllocateZeros<int32_t>(5);
  stream().CopyOnDevice(source, target.span().subspan(1, 3));
  EXPECT_THAT(Read(target), ElementsAre(0, 4, 5, 6, 0));
  EXPECT_EQ(stream().ElementToHost(target, 2).value_or(-1), 5);
  EXPECT_EQ(stream().counters().bytes_to_device, 12);
  EXPECT_EQ(stream().counters().bytes_from_device, 24);
}

TEST_P(Streams, LongCopiesAndClearsReachEveryByte) {
  std::vector<uint32_t> values((1 << 20) + 3);
  for (uint32_t i = 0; i < values.size(); ++i) values[i] = i * 2654435761U;
  EXPECT_EQ(Read(stream().ToDevice(values)), values);
  EXPECT_EQ(Read(stream().AllocateZeros<uint32_t>(std::ssize(values))),
            std::vector<uint32_t>(values.size()));
}

TEST_P(Streams, BuffersAreAligned) {
  std::vector<Buffer<char>> buffers;
  for (int size = 1; size < 200; size += 7) {
    buffers.push_back(stream().Allocate<char>(size));
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffers.back().span().data()) % 64, 0);
  }
  EXPECT_OK(stream().Synchronize());
}

TEST_P(Streams, LiveAndPeakBytesFollowTheBuffers) {
  const Buffer<double> kept = stream().Allocate<double>(10);
  const Buffer<char> other = device().NewStream()->Allocate<char>(7);
  EXPECT_EQ(stream().Allocate<char>(1000).bytes(), 1000);
  EXPECT_EQ(stream().live_bytes(), 80);
  EXPECT_EQ(stream().peak_bytes(), 1080);
  EXPECT_EQ(device().used_bytes(), 87);
  stream().ResetPeak();
  EXPECT_EQ(stream().peak_bytes(), 80);
}

TEST_P(Streams, ABufferOutlivesItsStreamAndTheReleaseOfThePool) {
  Buffer<int32_t> buffer = device().NewStream()->ToDevice(std::vector<int32_t>{1, 2});
  device().ReleasePooledMemory();
  EXPECT_THAT(Read(buffer), ElementsAre(1, 2));
  buffer = {};
  EXPECT_EQ(device().used_bytes(), 0);
}

TEST_P(Streams, TheBudgetIsExact) {
  Reopen({.budget_bytes = 1000});
  const Buffer<char> first = stream().Allocate<char>(600);
  const Buffer<char> second = stream().Allocate<char>(400);
  EXPECT_OK(stream().status());
  const Buffer<char> third = stream().Allocate<char>(1);
  EXPECT_TRUE(FailsWith(stream().status(), StatusCode::kResourceExhausted, "budget of 1000 B"));
  EXPECT_EQ(third.size(), 1);
  EXPECT_EQ(device().used_bytes(), 1000);
}

TEST_P(Streams, ASizeThatOverflowsIsRefused) {
  for (const int64_t size : {int64_t{-1}, std::numeric_limits<int64_t>::max() / 4}) {
    const std::unique_ptr<Stream> own = device().NewStream();
    EXPECT_EQ(own->Allocate<double>(size).span().data(), nullptr);
    EXPECT_TRUE(FailsWith(own->status(), StatusCode::kResourceExhausted, "no buffer can hold"));
  }
}

TEST_P(Streams, TheReclaimerGivesUpOnlyWhatIsNeeded) {
  Reopen({.budget_bytes = 1000});
  std::vector<Buffer<char>> cache(10);
  for (Buffer<char>& entry : cache) entry = stream().Allocate<char>(100);
  device().SetReclaimer([&cache] {
    if (cache.empty()) return false;
    cache.pop_back();
    return true;
  });

  const Buffer<char> wanted = stream().Allocate<char>(250);
  EXPECT_OK(stream().status());
  EXPECT_EQ(cache.size(), 7);

  EXPECT_EQ(device().NewStream()->Allocate<char>(1001).span().data(), nullptr);
  EXPECT_EQ(cache.size(), 7) << "nothing is given up for what can never fit";

  EXPECT_EQ(stream().Allocate<char>(751).span().data(), nullptr);
  EXPECT_TRUE(FailsWith(stream().status(), StatusCode::kResourceExhausted, "no room for 751 B"));
  EXPECT_EQ(device().used_bytes(), 250);
}

TEST_P(Streams, AfterAnErrorNothingRunsAndTheFirstErrorStays) {
  Buffer<int64_t> values = stream().AllocateZeros<int64_t>(3);
  ASSERT_OK(stream().Synchronize());
  stream().Fail(absl::CancelledError("first"));
  stream().Fail(absl::InternalError("second"));

  Buffer<uint32_t> keys = stream().ToDevice(std::vector<uint32_t>(100, 1));
  Buffer<int32_t> order = stream().AllocateZeros<int32_t>(100);
  const Buffer<uint16_t> cells = stream().Allocate<uint16_t>(100);
  const Buffer<double> terms = stream().Allocate<double>(100000);
  samples::AddIndex(stream(), values);
  SortPairs(stream(), keys, order, 1);
  ExclusiveScan(stream(), order);
  Histogram(stream(), cells, order);
  const Buffer<double> sum = samples::SumValues(stream(), terms);

  EXPECT_TRUE(FailsWith(stream().ElementToHost(sum), StatusCode::kCancelled, "first"));
  EXPECT_EQ(stream().counters().launches, 0);
  EXPECT_EQ(stream().counters().bytes_to_device, 0);
  EXPECT_EQ(device().used_bytes(), values.bytes());
  EXPECT_OK(device().Health());
  ASSERT_OK_AND_ASSIGN(const auto untouched, device().NewStream()->ToHost(values));
  EXPECT_THAT(untouched, ElementsAre(0, 0, 0));
}

TEST_P(Streams, TheTimesBetweenMarksAddUp) {
  Buffer<int64_t> values = stream().AllocateZeros<int64_t>(10000);
  const int first = stream().Mark();
  samples::AddIndex(stream(), values);
  const int second = stream().Mark();
  samples::AddIndex(stream(), values);
  const int third = stream().Mark();
  ASSERT_OK(stream().Synchronize());
  const double whole = stream().SecondsBetween(first, third);
  EXPECT_GT(whole, 0);
  EXPECT_NEAR(stream().SecondsBetween(first, second) + stream().SecondsBetween(second, third),
              whole, 2e-6 + 1e-6 * whole);
}

HEARTH_ON_EVERY_DEVICE(Streams);

TEST(Devices, EachOneThatIsFoundOpens) {
  const Inventory inventory = FindDevices();
  ASSERT_EQ(inventory.devices.at(0).id, "cpu");
  for (const DeviceInfo& info : inventory.devices) {
    ASSERT_OK_AND_ASSIGN(const std::unique_ptr<Device> device, Device::Open(info.id));
    EXPECT_EQ(device->info().kind, info.kind);
    EXPECT_GT(device->budget_bytes(), 0);
    EXPECT_LT(device->budget_bytes(), info.memory_bytes);
  }
}

TEST(Devices, CudaOpensAGpuOrSaysWhyNot) {
  const Inventory inventory = FindDevices();
  const auto cuda = std::ranges::find(inventory.findings, "CUDA", &Finding::subject);
  ASSERT_NE(cuda, inventory.findings.end());
  const auto device = Device::Open("cuda");
  if (cuda->found) {
    ASSERT_OK(device);
    EXPECT_EQ((*device)->info().kind, DeviceKind::kCuda);
  } else {
    EXPECT_NE(cuda->advice, "");
    EXPECT_TRUE(FailsWith(device, StatusCode::kFailedPrecondition, cuda->detail));
  }
}

TEST(Devices, BadNamesAndOptionsAreRefused) {
  EXPECT_TRUE(FailsWith(Device::Open("tpu"), StatusCode::kNotFound, "'tpu'; this machine has cpu"));
  EXPECT_TRUE(FailsWith(Device::Open("cpu", {.threads = -2}), StatusCode::kInvalidArgument, "-2"));
  EXPECT_TRUE(
      FailsWith(Device::Open("cpu", {.budget_bytes = -3}), StatusCode::kInvalidArgument, "-3"));
}

}  // namespace
}  // namespace hearth
