hearth_kernels(hearth_sample_kernels SOURCES sample_kernels.cu)
hearth_device_test(device_test
  SOURCES algorithms_test.cc
  KERNELS hearth_sample_kernels)
