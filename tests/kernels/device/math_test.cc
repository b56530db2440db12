#include "kernels/device/math.h"

#include <cmath>
#include <limits>
#include <random>

#include "tests/kernels/device/sample_kernels.h"
#include "tests/support/device_test.h"

namespace hearth {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Every exponent, the whole range of Exp, and the neighbourhoods of 0 and 1.
std::vector<double> Arguments() {
  std::mt19937_64 random(2);
  std::uniform_real_distribution<double> unit(-1, 1);
  std::vector<double> values;
  for (int i = 0; i < 20000; ++i) {
    const double small = std::ldexp(unit(random), -(i % 50));
    values.insert(values.end(), {std::ldexp(std::abs(unit(random)), i % 2090 - 1066),
                                 750 * unit(random), small, 1 + small, 2 * unit(random)});
  }
  return values;
}

// Neighbouring doubles of one sign have neighbouring bits.
int64_t UlpsApart(double a, double b) {
  if (std::signbit(a) != std::signbit(b)) return std::numeric_limits<int64_t>::max();
  return std::abs(BitCast<int64_t>(a) - BitCast<int64_t>(b));
}

TEST(Math, LogAndExpAreWithinTwoUlpsOfTheLibrary) {
  for (const double x : Arguments()) {
    ASSERT_LE(UlpsApart(Exp(x), std::exp(x)), 2) << x;
    ASSERT_LE(UlpsApart(Log(std::abs(x)), std::log(std::abs(x))), 2) << x;
  }
}

TEST(Math, LogAndExpHaveTheUsualLimits) {
  EXPECT_EQ(Log(1), 0);
  EXPECT_EQ(Log(0), -kInfinity);
  EXPECT_EQ(Log(kInfinity), kInfinity);
  EXPECT_TRUE(std::isnan(Log(-1)));
  EXPECT_TRUE(std::isnan(Log(NAN)));
  EXPECT_EQ(Exp(0), 1);
  EXPECT_EQ(Exp(-kInfinity), 0);
  EXPECT_EQ(Exp(709.9), kInfinity);
  EXPECT_EQ(Exp(kInfinity), kInfinity);
  EXPECT_TRUE(std::isnan(Exp(NAN)));
}

TEST(Math, EachBitIntoMixFlipsHalfOfThoseThatComeOut) {
  constexpr int kTrials = 1000;
  for (int bit = 0; bit < 64; ++bit) {
    int flips = 0;
    for (uint64_t x = 0; x < kTrials; ++x) {
      flips += std::popcount(Mix(x) ^ Mix(x ^ (uint64_t{1} << bit)));
    }
    EXPECT_NEAR(flips, 32 * kTrials, kTrials) << bit;
  }
}

using DeviceMath = testing::DeviceTest;

TEST_P(DeviceMath, LogAndExpHaveTheBitsOfTheHost) {
  std::vector<double> values = Arguments();
  values.insert(values.end(), {0, kInfinity, -kInfinity, NAN});
  const Buffer<double> buffer = stream().ToDevice(values);
  const std::vector<samples::LogAndExp> results = Read(samples::TakeLogAndExp(stream(), buffer));
  for (size_t i = 0; i < values.size(); ++i) {
    ASSERT_EQ(BitCast<uint64_t>(results[i].log), BitCast<uint64_t>(Log(values[i]))) << values[i];
    ASSERT_EQ(BitCast<uint64_t>(results[i].exp), BitCast<uint64_t>(Exp(values[i]))) << values[i];
  }
}

HEARTH_ON_EVERY_DEVICE(DeviceMath);

}  // namespace
}  // namespace hearth
