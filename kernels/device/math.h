#ifndef KERNELS_DEVICE_MATH_H_
#define KERNELS_DEVICE_MATH_H_

// Functions that give the same bits on every device, which those of libm and CUDA do not. They use
// only operations that IEEE 754 rounds correctly.

#include <bit>
#include <cstdint>
#include <limits>
#include <numbers>

#include "kernels/device/span.h"

namespace hearth {

template <class To, class From>
__host__ __device__ inline To BitCast(const From& from) {
  return std::bit_cast<To>(from);
}

// A bijection in which each bit of `x` affects every bit of the result: SplitMix64's output
// function. It maps 0 to 0.
__host__ __device__ inline uint64_t Mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

namespace internal {

// ln 2 in two parts. The first is short enough that its product with any exponent is exact.
inline constexpr double kLn2High = 0x1.62e42fefp-1;
inline constexpr double kLn2Low = 0x1.473de6af278edp-34;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// For -1022 <= exponent <= 1023.
__host__ __device__ inline double PowerOfTwo(int exponent) {
  return BitCast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

// ln(2^exponent x), for a normal x above 0. It has no branch, so a loop over it vectorises.
__host__ __device__ inline double LogOfNormal(double x, int exponent = 0) {
  // The number is 2^exponent (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
  constexpr uint64_t kBitsOfRootHalf = 0x3fe6a09e667f3bcd;
  const auto bits = BitCast<uint64_t>(x);
  const uint64_t biased = (bits - kBitsOfRootHalf + (uint64_t{1023} << 52)) >> 52;
  const double f = BitCast<double>(bits - ((biased - 1023) << 52)) - 1;
  exponent += static_cast<int>(biased) - 1023;

  // ln(1 + f) = 2 atanh(s) = 2s + s tail, and 2s = f - s f keeps the leading term exact. The series
  // is summed in pairs to shorten the chain of dependent operations.
  const double s = f / (2 + f);
  const double z = s * s;
  const double z2 = z * z;
  const double z4 = z2 * z2;
  const double low = (2.0 / 3 + z * (2.0 / 5)) + z2 * (2.0 / 7 + z * (2.0 / 9));
  const double middle = (2.0 / 11 + z * (2.0 / 13)) + z2 * (2.0 / 15 + z * (2.0 / 17));
  const double high = 2.0 / 19 + z * (2.0 / 21);
  const double tail = z * (low + z4 * (middle + z4 * high));
  return exponent * kLn2High + (f - (s * (f - tail) - exponent * kLn2Low));
}

}  // namespace internal

// The natural logarithm, within 2 ulp. -infinity at 0, and NaN below.
__host__ __device__ inline double Log(double x) {
  int exponent = 0;
  if (!(x >= 0x1p-1022 && x < internal::kInfinity)) {
    if (x == 0) return -internal::kInfinity;
    if (!(x > 0)) return internal::kNan;
    if (x > 1) return x;
    x *= 0x1p54;
    exponent = -54;
  }
  return internal::LogOfNormal(x, exponent);
}

// e^x, within 2 ulp. It overflows to infinity and underflows gradually.
__host__ __device__ inline double Exp(double x) {
  if (!(x > -746 && x < 710)) {
    if (x < 0) return 0;
    if (x > 0) return internal::kInfinity;
    return internal::kNan;
  }
  // x = k ln 2 + r, with |r| <= ln 2 / 2. Adding kRounder leaves no bits for a fraction.
  constexpr double kRounder = 0x1.8p52;
  constexpr double kLog2OfE = 0x1.71547652b82fep0;  // NOLINT(modernize-use-std-numbers)
  const double k = (x * kLog2OfE + kRounder) - kRounder;
  const double r = (x - k * internal::kLn2High) - k * internal::kLn2Low;

  // Taylor's series to r^13.
  const double r2 = r * r;
  const double r4 = r2 * r2;
  const double low = (1.0 / 2 + r * (1.0 / 6)) + r2 * (1.0 / 24 + r * (1.0 / 120));
  const double middle = (1.0 / 720 + r * (1.0 / 5040)) + r2 * (1.0 / 40320 + r * (1.0 / 362880));
  const double high =
      (1.0 / 3628800 + r * (1.0 / 39916800)) + r2 * (1.0 / 479001600 + r * (1.0 / 6227020800));
  const double mantissa = 1 + (r + r2 * (low + r4 * (middle + r4 * high)));

  // 2^k itself may be out of range.
  const int exponent = static_cast<int>(k);
  const int half = exponent / 2;
  return mantissa * internal::PowerOfTwo(half) * internal::PowerOfTwo(exponent - half);
}

struct SineAndCosine {
  double sine;
  double cosine;
};

// Of the angle 2 pi `turns`, each within 1e-15. For |turns| < 2^48.
__host__ __device__ inline SineAndCosine SinCosOfTurns(double turns) {
  // The angle is a whole number of quarter turns, and x, with |x| <= pi / 4.
  constexpr double kRounder = 0x1.8p52;
  const double rounded = 4 * turns + kRounder;
  const double x = (4 * turns - (rounded - kRounder)) * (std::numbers::pi / 2);

  // Taylor's series to x^16.
  const double z = x * x;
  const double z2 = z * z;
  const double z4 = z2 * z2;
  const double sine = x * ((1 - z * (1.0 / 6)) + z2 * (1.0 / 120 - z * (1.0 / 5040)) +
                           z4 * ((1.0 / 362880 - z * (1.0 / 39916800)) +
                                 z2 * (1.0 / 6227020800 - z * (1.0 / 1307674368000))));
  const double cosine =
      (1 - z * (1.0 / 2)) + z2 * (1.0 / 24 - z * (1.0 / 720)) +
      z4 * ((1.0 / 40320 - z * (1.0 / 3628800)) +
            z2 * (1.0 / 479001600 - z * (1.0 / 87178291200) + z2 * (1.0 / 20922789888000)));

  // The sine and cosine of the quarter turns, with no branch for a random angle to mispredict.
  const auto quarters = static_cast<int>(BitCast<uint64_t>(rounded) & 3);
  const int sign = 1 - (quarters & 2);
  const double up = (quarters & 1) * sign;
  const double along = sign - up;
  return {.sine = sine * along + cosine * up, .cosine = cosine * along - sine * up};
}

}  // namespace hearth

#endif  // KERNELS_DEVICE_MATH_H_
