// A kernel that must not build, because of double precision in an FP32 file.

#include "kernels/device/launch.cuh"

namespace hearth {

struct Rejected {
  static constexpr int kThreads = 32;
  DeviceSpan<float> values;
  __device__ void operator()(int64_t /*block*/) const {
    values[threadIdx.x] = static_cast<float>(values[threadIdx.x] * 0.1);
  }
};

template void ForEachBlock(Stream& stream, int64_t blocks, const Rejected& f);

}  // namespace hearth
