#ifndef KERNELS_DEVICE_LAUNCH_CUH_
#define KERNELS_DEVICE_LAUNCH_CUH_

// Runs functors on a stream's device. Include it only from .cu files, which are compiled once for
// each kind of accelerator.

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "kernels/device/cpu/parallel.h"
#include "kernels/device/stream.h"

// HEARTH_SIMT is defined where kernels may use threadIdx, __shared__, barriers and shuffles.
#ifdef __CUDACC__
#define HEARTH_SIMT 1
#include "kernels/device/cuda/launch.cuh"
#elif defined(HEARTH_STRICT)
#define HEARTH_SIMT 1
#include "kernels/device/strict/launch.h"
#endif

namespace hearth {
namespace internal {

// The elements of cost 1 that repay handing work to another thread: some tens of microseconds.
inline constexpr int64_t kCpuGrain = 16384;

inline int64_t GrainFor(int64_t cost) {
  return std::max<int64_t>(1, kCpuGrain / std::max<int64_t>(1, cost));
}

// `f` is a copy so that the compiler knows that the kernel's stores leave its members alone.
template <class F>
__attribute__((flatten)) void RunRange(const F f, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i) f(i);
}

}  // namespace internal

// Calls f(i) for each i in [0, count), in any order and at the same time. F is a struct with
//   __host__ __device__ void operator()(int64_t i) const;
// `cost` is the work of one call, where 1 is a few loads and stores. It only tells the CPU how
// finely to share out the work.
template <class F>
void ForEach(Stream& stream, int64_t count, const F& f, int64_t cost = 1) {
  static_assert(std::is_trivially_copyable_v<F>, "a kernel's members are copied to the device");
  if (count <= 0) return;
#ifdef HEARTH_SIMT
  if (stream.kind() != DeviceKind::kCpu) {
    if (stream.BeginLaunch()) internal::LaunchElements(stream, count, f);
    return;
  }
#endif
  ParallelFor(stream, count, internal::GrainFor(cost),
              [&f](int64_t begin, int64_t end) { internal::RunRange(f, begin, end); });
}

#ifdef HEARTH_SIMT

// Runs `blocks` blocks of F::kThreads threads, each of which calls f(block). F is a struct with
//   static constexpr int kThreads = ...;
//   __device__ void operator()(int64_t block) const;
// The CPU cannot run it, so the caller needs another form for that device.
template <class F>
void ForEachBlock(Stream& stream, int64_t blocks, const F& f) {
  static_assert(std::is_trivially_copyable_v<F>, "a kernel's members are copied to the device");
  static_assert(F::kThreads >= 1 && F::kThreads <= 1024, "a block has 1 to 1,024 threads");
  if (blocks <= 0) return;
  if (stream.kind() == DeviceKind::kCpu) {
    stream.Fail(absl::InternalError("ForEachBlock was called on the CPU"));
  }
  if (stream.BeginLaunch()) internal::LaunchBlocks(stream, blocks, f);
}

#endif  // HEARTH_SIMT

}  // namespace hearth

#endif  // KERNELS_DEVICE_LAUNCH_CUH_
