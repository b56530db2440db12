#ifndef KERNELS_DIFFUSE_SPREADING_CUH_
#define KERNELS_DIFFUSE_SPREADING_CUH_

// Steps that both ways of spreading atoms take.

#include <cstdint>

#include "kernels/device/launch.cuh"

namespace hearth::diffuse {

// The position of each bin's first key.
struct FindStarts {
  DeviceSpan<const uint32_t> keys;  // Sorted.
  DeviceSpan<int32_t> starts;

  __host__ __device__ void operator()(int64_t bin) const {
    int64_t first = 0;
    for (int64_t count = keys.size() + 1; count > 1; count -= count / 2) {
      first += keys[first + count / 2 - 1] < bin ? count / 2 : 0;
    }
    starts[bin] = static_cast<int32_t>(first);
  }
};

struct FromFixedPoint {
  DeviceSpan<const int64_t> sums;
  double scale;
  DeviceSpan<float> cells;

  __host__ __device__ void operator()(int64_t i) const {
    cells[i] = static_cast<float>(static_cast<double>(sums[i]) / scale);
  }
};

}  // namespace hearth::diffuse

#endif  // KERNELS_DIFFUSE_SPREADING_CUH_
