#ifndef KERNELS_DEVICE_STRICT_INTRINSICS_H_
#define KERNELS_DEVICE_STRICT_INTRINSICS_H_

// CUDA's vocabulary, for a C++ compiler. What is missing is missing on purpose: floating-point
// atomics do not repeat, and a block learns its index from its argument, not from blockIdx.

#include <bit>
#include <cstdint>
#include <type_traits>

#include "kernels/device/strict/grid.h"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the names are CUDA's.

// Blocks run one at a time, so they can all use the same memory.
#define __shared__ static
#define __forceinline__ inline
#define threadIdx (::hearth::strict::ThreadIndex())
#define blockDim (::hearth::strict::BlockShape())

inline constexpr int warpSize = hearth::strict::kWarpSize;

struct alignas(8) float2 {
  float x, y;
};
struct alignas(16) float4 {
  float x, y, z, w;
};
struct alignas(16) double2 {
  double x, y;
};
struct alignas(8) int2 {
  int x, y;
};
struct alignas(16) int4 {
  int x, y, z, w;
};

namespace hearth::strict {

template <class T>
  requires std::is_arithmetic_v<T> && (sizeof(T) == 4 || sizeof(T) == 8)
T Shuffle(unsigned mask, T value, int source) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  return std::bit_cast<T>(
      static_cast<Bits>(MeetInWarp(WarpCall::kShuffle, mask, std::bit_cast<Bits>(value), source)));
}

inline int Lane() { return static_cast<int>(ThreadIndex().x % kWarpSize); }

template <class T>
concept AtomicWord = std::is_same_v<T, int> || std::is_same_v<T, unsigned> ||
                     std::is_same_v<T, unsigned long long>;  // NOLINT(google-runtime-int)

// Threads never run at once, so an atomic needs only to be recorded as one.
template <AtomicWord T, class Combine>
T Atomically(T* address, const Combine& combine) {
  BeginAtomic(address, sizeof(T));
  const T old = *address;
  *address = combine(old);
  EndAtomic();
  return old;
}

}  // namespace hearth::strict

// The line identifies the barrier. Its address could not, as the optimiser copies and merges calls.
inline void __syncthreads(int line = __builtin_LINE()) { hearth::strict::MeetInBlock(line); }

inline void __syncwarp(unsigned mask = 0xffffffff) {
  hearth::strict::MeetInWarp(hearth::strict::WarpCall::kSync, mask, 0, 0);
}

inline unsigned __ballot_sync(unsigned mask, int predicate) {
  return static_cast<unsigned>(
      hearth::strict::MeetInWarp(hearth::strict::WarpCall::kBallot, mask, predicate != 0, 0));
}
inline int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
inline int __all_sync(unsigned mask, int predicate) { return __ballot_sync(mask, !predicate) == 0; }
inline int __popc(unsigned bits) { return std::popcount(bits); }

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
  const int first = hearth::strict::Lane() / width * width;
  return hearth::strict::Shuffle(mask, value, first + (source & (width - 1)));
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned distance, int width = warpSize) {
  const int lane = hearth::strict::Lane();
  const int step = static_cast<int>(distance);
  return hearth::strict::Shuffle(mask, value, lane % width >= step ? lane - step : lane);
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned distance, int width = warpSize) {
  const int lane = hearth::strict::Lane();
  const int step = static_cast<int>(distance);
  return hearth::strict::Shuffle(mask, value, lane % width + step < width ? lane + step : lane);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int bits, int width = warpSize) {
  const int lane = hearth::strict::Lane();
  const int source = lane ^ bits;
  return hearth::strict::Shuffle(mask, value, source / width <= lane / width ? source : lane);
}

template <class T>
T atomicAdd(T* address, std::type_identity_t<T> value) {
  return hearth::strict::Atomically(address, [value](T old) { return old + value; });
}

template <class T>
T atomicMin(T* address, std::type_identity_t<T> value) {
  return hearth::strict::Atomically(address, [value](T old) { return value < old ? value : old; });
}

template <class T>
T atomicMax(T* address, std::type_identity_t<T> value) {
  return hearth::strict::Atomically(address, [value](T old) { return value > old ? value : old; });
}

template <class T>
T atomicOr(T* address, std::type_identity_t<T> value) {
  return hearth::strict::Atomically(address, [value](T old) { return old | value; });
}

// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

#endif  // KERNELS_DEVICE_STRICT_INTRINSICS_H_
