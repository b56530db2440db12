// A kernel that must not build, because of a register spill.

#include "kernels/device/launch.cuh"

namespace hearth {

// A block of 1,024 threads leaves 64 registers to each, and this keeps 128 alive.
struct Rejected {
  static constexpr int kThreads = 1024;
  DeviceSpan<float> values;
  __device__ void operator()(int64_t /*block*/) const {
    float kept[128];  // NOLINT(*-avoid-c-arrays)
#pragma unroll
    for (int i = 0; i < 128; ++i) kept[i] = values[i * kThreads + threadIdx.x];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 128; ++i) values[i * kThreads + (threadIdx.x ^ 1)] = kept[i];
  }
};

template void ForEachBlock(Stream& stream, int64_t blocks, const Rejected& f);

}  // namespace hearth
