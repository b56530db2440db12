#ifndef KERNELS_DEVICE_RANDOM_H_
#define KERNELS_DEVICE_RANDOM_H_

// Counter-based random numbers. A draw depends on its counter and seed alone, and has the same bits
// on every device.

#include <array>
#include <cmath>
#include <cstdint>

#include "kernels/device/math.h"

namespace hearth {

using RandomWords = std::array<uint32_t, 4>;

// Philox4x32-10 (Salmon et al. 2011, doi:10.1145/2063384.2063405).
__host__ __device__ inline RandomWords Philox(RandomWords counter, uint64_t seed) {
  auto low_key = static_cast<uint32_t>(seed);
  auto high_key = static_cast<uint32_t>(seed >> 32);
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xd2511f53} * counter[0];
    const uint64_t second = uint64_t{0xcd9e8d57} * counter[2];
    counter = {
        static_cast<uint32_t>(second >> 32) ^ counter[1] ^ low_key, static_cast<uint32_t>(second),
        static_cast<uint32_t>(first >> 32) ^ counter[3] ^ high_key, static_cast<uint32_t>(first)};
    low_key += 0x9e3779b9;
    high_key += 0xbb67ae85;
  }
  return counter;
}

// Uniform between 0 and 1, and never either.
__host__ __device__ inline double Uniform(uint32_t high, uint32_t low) {
  return BitCast<double>(BitCast<uint64_t>(1.0) | uint64_t{high} << 20 | low >> 12) - (1 - 0x1p-53);
}

// Two independent draws of mean 0 and variance 1 (Box & Muller 1958).
__host__ __device__ inline std::array<double, 2> NormalPair(const RandomWords& words) {
  const double radius = std::sqrt(-2 * internal::LogOfNormal(Uniform(words[0], words[1])));
  const SineAndCosine angle = SinCosOfTurns(Uniform(words[2], words[3]));
  return {radius * angle.cosine, radius * angle.sine};
}

}  // namespace hearth

#endif  // KERNELS_DEVICE_RANDOM_H_
