#ifndef KERNELS_DEVICE_CUDA_NATIVE_H_
#define KERNELS_DEVICE_CUDA_NATIVE_H_

// The boundary between a Stream and the CUDA runtime. Vendor error codes stop here.

#include <cuda_runtime_api.h>

#include "absl/status/status.h"
#include "kernels/device/stream.h"

namespace hearth::cuda {

// `action` completes "CUDA failed while ...". It also clears the thread's last error, which CUDA
// would otherwise report again after the next launch.
absl::Status ToStatus(cudaError_t error, const char* action);

// Fails `stream` on an error, and returns whether there was none.
bool Check(Stream& stream, cudaError_t error, const char* action);

// Makes the GPU of `stream` the current one on this thread, and returns the stream's handle.
cudaStream_t Use(Stream& stream);

}  // namespace hearth::cuda

#endif  // KERNELS_DEVICE_CUDA_NATIVE_H_
