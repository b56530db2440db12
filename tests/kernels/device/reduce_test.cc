#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <span>

#include "tests/kernels/device/sample_kernels.h"
#include "tests/kernels/device/sizes.h"
#include "tests/support/device_test.h"

namespace hearth {
namespace {

using Reduce = testing::DeviceTest;

// Of many magnitudes, so that any other order of addition rounds differently.
std::vector<double> RoughValues(int64_t count) {
  std::mt19937_64 random(count);
  std::vector<double> values(count);
  for (double& value : values) {
    value = std::ldexp(static_cast<double>(static_cast<int64_t>(random())),
                       -static_cast<int>(random() % 20));
  }
  return values;
}

// The shape that reduce.cuh describes, written out.
double SumInLanes(std::span<const double> values) {
  std::vector<double> lanes(128);
  for (size_t i = 0; i < values.size(); ++i) lanes[i % 128] += values[i];
  for (int stride = 64; stride > 0; stride /= 2) {
    for (int j = 0; j < stride; ++j) lanes[j] += lanes[j + stride];
  }
  return lanes[0];
}

double SumInPieces(std::span<const double> values, size_t pieces) {
  std::vector<double> sums(std::max<size_t>(1, pieces));
  for (size_t piece = 0; piece < sums.size(); ++piece) {
    const size_t begin = values.size() * piece / sums.size();
    const size_t end = values.size() * (piece + 1) / sums.size();
    sums[piece] = SumInLanes(values.subspan(begin, end - begin));
  }
  return SumInLanes(sums);
}

TEST_P(Reduce, SumHasTheDocumentedShapeAtEverySize) {
  for (const int64_t size : testing::AwkwardSizes(1 << 15)) {
    const std::vector<double> values = RoughValues(size);
    const Buffer<double> buffer = stream().ToDevice(values);
    ASSERT_THAT(Read(samples::SumValues(stream(), buffer)),
                ::testing::ElementsAre(SumInPieces(values, size / 4096)))
        << size;
  }
}

TEST_P(Reduce, SumHasTheSameBitsWithAnyThreadCount) {
  const std::vector<double> values = RoughValues(131 * 4096 + 77);  // More pieces than lanes.
  const double expected = SumInPieces(values, 131);
  ASSERT_NE(expected, std::accumulate(values.begin(), values.end(), 0.0));
  for (const int threads : {1, 2, 7}) {
    Reopen({.threads = threads});
    const Buffer<double> buffer = stream().ToDevice(values);
    EXPECT_THAT(Read(samples::SumValues(stream(), buffer)), ::testing::ElementsAre(expected));
  }
}

TEST_P(Reduce, SegmentsOfAnyLengthKeepTheirOwnSumsAndExtremes) {
  // The second set averages more than two pieces to a segment.
  for (const std::vector<int32_t>& starts :
       {std::vector{0, 0, 1, 3, 130, 258, 387, 387, 1000}, std::vector{5, 6, 6, 30001, 35003}}) {
    const std::vector<double> values = RoughValues(starts.back());
    const size_t segments = starts.size() - 1;
    const Buffer<double> device_values = stream().ToDevice(values);
    const Buffer<int32_t> device_starts = stream().ToDevice(starts);
    const std::vector<samples::Summary> sums =
        Read(samples::Summarize(stream(), device_values, device_starts));
    ASSERT_EQ(sums.size(), segments);
    for (size_t s = 0; s < segments; ++s) {
      const auto segment = std::span(values).subspan(starts[s], starts[s + 1] - starts[s]);
      const double sum = SumInPieces(segment, values.size() / segments / 4096);
      EXPECT_EQ(sums[s].count, segment.size());
      EXPECT_EQ(sums[s].least, segment.empty() ? INFINITY : std::ranges::min(segment));
      EXPECT_EQ(sums[s].most, segment.empty() ? -INFINITY : std::ranges::max(segment));
      EXPECT_EQ(sums[s].multiples[0], sum);
      EXPECT_EQ(sums[s].multiples[15], 16 * sum);
    }
  }
}

TEST_P(Reduce, NoSegmentsGiveNoSums) {
  const Buffer<int32_t> starts = stream().AllocateZeros<int32_t>(1);
  EXPECT_THAT(Read(samples::Summarize(stream(), {}, starts)), ::testing::IsEmpty());
}

HEARTH_ON_EVERY_DEVICE(Reduce);

}  // namespace
}  // namespace hearth
