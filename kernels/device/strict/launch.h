#ifndef KERNELS_DEVICE_STRICT_LAUNCH_H_
#define KERNELS_DEVICE_STRICT_LAUNCH_H_

#include <cstdint>

#include "kernels/device/strict/grid.h"
#include "kernels/device/strict/intrinsics.h"

namespace hearth::internal {

// Everything is inlined, because the linker may choose an uninstrumented copy of any function that
// is not, and its accesses would go unseen.
template <class F>
__attribute__((flatten)) void RunKernel(const void* f, int64_t index) {
  (*static_cast<const F*>(f))(index);
}

template <class F>
strict::Kernel KernelOf(const F& f) {
  static_assert(sizeof(F) <= 4000, "CUDA takes 4 KiB of arguments");
  return {.run = &RunKernel<F>, .arguments = &f, .argument_bytes = sizeof(F)};
}

template <class F>
void LaunchElements(Stream& stream, int64_t count, const F& f) {
  strict::RunElements(stream, KernelOf(f), count);
}

template <class F>
void LaunchBlocks(Stream& stream, int64_t blocks, const F& f) {
  strict::RunBlocks(stream, KernelOf(f), blocks, F::kThreads);
}

}  // namespace hearth::internal

#endif  // KERNELS_DEVICE_STRICT_LAUNCH_H_
