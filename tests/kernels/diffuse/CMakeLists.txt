hearth_device_test(structure_factors_test
  SOURCES structure_factors_test.cc
  KERNELS hearth_diffuse_kernels)
