#ifndef KERNELS_DEVICE_ATOMIC_CUH_
#define KERNELS_DEVICE_ATOMIC_CUH_

#include <cstdint>

#include "kernels/device/launch.cuh"

namespace hearth {

// For sums in fixed point, which unlike those in floating point do not depend on their order.
__host__ __device__ inline void AtomicAdd(int64_t& sum, int64_t value) {
#if defined(__CUDA_ARCH__) || defined(HEARTH_STRICT)
  using Word = unsigned long long;  // NOLINT(google-runtime-int): as atomicAdd spells it.
  atomicAdd(reinterpret_cast<Word*>(&sum), static_cast<Word>(value));
#else
  __atomic_fetch_add(&sum, value, __ATOMIC_RELAXED);
#endif
}

}  // namespace hearth

#endif  // KERNELS_DEVICE_ATOMIC_CUH_
