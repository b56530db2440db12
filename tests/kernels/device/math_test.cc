#include "kernels/device/math.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <random>

#include "kernels/device/random.h"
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

TEST(SinCosOfTurns, MatchesLongDoubleInEveryQuadrant) {
  for (int i = -2000; i <= 2000; ++i) {
    const double turns = i / 1000.0;
    const long double angle = 2 * std::numbers::pi_v<long double> * turns;
    EXPECT_NEAR(SinCosOfTurns(turns).sine, std::sin(angle), 1e-15) << turns;
    EXPECT_NEAR(SinCosOfTurns(turns).cosine, std::cos(angle), 1e-15) << turns;
  }
}

// The known answers that its authors publish with Random123.
TEST(Philox, GivesThePublishedWords) {
  EXPECT_EQ(Philox({}, 0), (RandomWords{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(Philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0x299f31d0a4093822),
            (RandomWords{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(NormalPair, HasTheMomentsOfTwoIndependentGaussians) {
  constexpr int kDraws = 40000;
  double mean = 0;
  double square = 0;
  double fourth = 0;
  double product = 0;
  for (uint32_t i = 0; i < kDraws; ++i) {
    const auto [a, b] = NormalPair(Philox({i, 0, 0, 0}, 5));
    mean += (a + b) / 2;
    square += a * a;
    fourth += b * b * b * b;
    product += a * b;
  }
  const double limit = 4 / std::sqrt(kDraws);  // Four standard errors, for a unit variance.
  EXPECT_NEAR(mean / kDraws, 0, limit * std::sqrt(0.5));
  EXPECT_NEAR(square / kDraws, 1, limit * std::sqrt(2));
  EXPECT_NEAR(fourth / kDraws, 3, limit * std::sqrt(96));
  EXPECT_NEAR(product / kDraws, 0, limit);
  EXPECT_TRUE(std::isfinite(NormalPair({})[0]));
  EXPECT_TRUE(std::isfinite(NormalPair({~0U, ~0U, ~0U, ~0U})[0]));
}

}  // namespace
}  // namespace hearth
