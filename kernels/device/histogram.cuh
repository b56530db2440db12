#ifndef KERNELS_DEVICE_HISTOGRAM_CUH_
#define KERNELS_DEVICE_HISTOGRAM_CUH_

// The accelerators' histogram. It is ordinary CUDA, so the strict device checks what a GPU runs.
// Integer atomics give the same counts in any order.

#include <algorithm>
#include <cstdint>

#include "kernels/device/launch.cuh"

namespace hearth::internal {

struct ClearCounts {
  DeviceSpan<int32_t> counts;
  __device__ void operator()(int64_t bin) const { counts[bin] = 0; }
};

// A block counts one tile of the cells. The first bins go through shared memory, because a short
// histogram would have the whole GPU contend for a few words.
struct CountTile {
  static constexpr int kThreads = 256;
  static constexpr int kTile = 16 * kThreads;
  static constexpr int kSharedBins = 4096;

  DeviceSpan<const uint16_t> cells;
  DeviceSpan<int32_t> counts;

  __device__ void operator()(int64_t block) const {
    __shared__ int32_t table[kSharedBins];  // NOLINT(*-avoid-c-arrays)
    const int64_t shared_bins = std::min(counts.size(), int64_t{kSharedBins});
    for (int64_t bin = threadIdx.x; bin < shared_bins; bin += kThreads) table[bin] = 0;
    __syncthreads();
    const int64_t end = std::min(cells.size(), (block + 1) * kTile);
    for (int64_t i = block * kTile + threadIdx.x; i < end; i += kThreads) {
      const int bin = cells[i];
      if (bin < shared_bins) {
        atomicAdd(&table[bin], 1);
      } else if (bin < counts.size()) {
        atomicAdd(&counts[bin], 1);
      }
    }
    __syncthreads();
    for (int64_t bin = threadIdx.x; bin < shared_bins; bin += kThreads) {
      if (table[bin] != 0) atomicAdd(&counts[bin], table[bin]);
    }
  }
};

inline void LaunchHistogram(Stream& stream, DeviceSpan<const uint16_t> cells,
                            DeviceSpan<int32_t> counts) {
  LaunchElements(stream, counts.size(), ClearCounts{counts});
  if (cells.empty() || !stream.ok()) return;
  LaunchBlocks(stream, (cells.size() - 1) / CountTile::kTile + 1, CountTile{cells, counts});
}

}  // namespace hearth::internal

#endif  // KERNELS_DEVICE_HISTOGRAM_CUH_
