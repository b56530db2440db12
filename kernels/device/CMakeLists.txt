# For code that only calls kernels. A program also links hearth_device or hearth_device_strict.
add_library(hearth_device_api INTERFACE)
target_link_libraries(hearth_device_api INTERFACE absl::function_ref absl::status absl::statusor)

add_library(hearth_device_common OBJECT
  accounting.cc algorithms.cc device.cc
  cpu/cpu_algorithms.cc cpu/cpu_device.cc cpu/heap.cc cpu/machine.cc cpu/thread_pool.cc)
target_compile_options(hearth_device_common PRIVATE ${HEARTH_KERNEL_OPTIMIZATION})
target_link_libraries(hearth_device_common PUBLIC hearth_device_api hearth_base hearth_highway)

if(HEARTH_HAVE_CUDA)
  add_library(hearth_device
    cuda/cuda_algorithms.cu cuda/cuda_device.cc cuda/discovery.cc cuda/status.cc)
  target_link_libraries(hearth_device PRIVATE CUDA::cudart_static)
else()
  add_library(hearth_device cuda/absent.cc)
endif()
target_link_libraries(hearth_device PUBLIC hearth_device_api PRIVATE hearth_device_common)
