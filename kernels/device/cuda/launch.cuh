#ifndef KERNELS_DEVICE_CUDA_LAUNCH_CUH_
#define KERNELS_DEVICE_CUDA_LAUNCH_CUH_

#include <algorithm>
#include <cstdint>

#include "kernels/device/cuda/native.h"

namespace hearth::internal {

inline constexpr int kElementThreads = 256;

// CUDA's limit on a grid. Longer launches are queued in several.
inline constexpr int64_t kMostBlocks = 0x7fffffff;

// __grid_constant__ lets a functor index its own arrays with no copy to local memory. Asking for
// only one resident block leaves the compiler free to take registers before it would spill.
template <class F>
__global__ void __launch_bounds__(kElementThreads, 1)
    ElementKernel(const __grid_constant__ F f, int64_t first_block, int64_t count) {
  const int64_t i = (first_block + blockIdx.x) * kElementThreads + threadIdx.x;
  if (i < count) f(i);
}

template <class F>
__global__ void __launch_bounds__(F::kThreads, 1)
    BlockKernel(const __grid_constant__ F f, int64_t first_block) {
  f(first_block + blockIdx.x);
}

inline unsigned GridSize(int64_t blocks_left) {
  return static_cast<unsigned>(std::min(blocks_left, kMostBlocks));
}

template <class F>
void LaunchElements(Stream& stream, int64_t count, const F& f) {
  cudaStream_t queue = cuda::Use(stream);
  const int64_t blocks = (count - 1) / kElementThreads + 1;
  for (int64_t first = 0; first < blocks && stream.ok(); first += kMostBlocks) {
    ElementKernel<<<GridSize(blocks - first), kElementThreads, 0, queue>>>(f, first, count);
    cuda::Check(stream, cudaGetLastError(), "launching a kernel");
  }
}

template <class F>
void LaunchBlocks(Stream& stream, int64_t blocks, const F& f) {
  cudaStream_t queue = cuda::Use(stream);
  for (int64_t first = 0; first < blocks && stream.ok(); first += kMostBlocks) {
    BlockKernel<<<GridSize(blocks - first), F::kThreads, 0, queue>>>(f, first);
    cuda::Check(stream, cudaGetLastError(), "launching a kernel");
  }
}

}  // namespace hearth::internal

#endif  // KERNELS_DEVICE_CUDA_LAUNCH_CUH_
