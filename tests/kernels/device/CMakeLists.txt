hearth_kernels(hearth_sample_kernels SOURCES sample_kernels.cu)
hearth_device_test(device_test
  SOURCES algorithms_test.cc cpu_test.cc fft_test.cc launch_test.cc math_test.cc reduce_test.cc
    stream_test.cc
  KERNELS hearth_sample_kernels)

hearth_strict_sources(planted_bugs planted_bugs_strict planted_bugs.cu)
hearth_test(planted_bugs_strict SOURCES strict_test.cc ${planted_bugs} LINK hearth_device_strict)
set_property(SOURCE strict_test.cc
  PROPERTY COMPILE_DEFINITIONS HEARTH_PLANTED_BUGS="${CMAKE_CURRENT_SOURCE_DIR}/planted_bugs.cu")

if(HEARTH_HAVE_CUDA)
  add_subdirectory(rejected EXCLUDE_FROM_ALL)
endif()
