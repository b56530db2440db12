hearth_device_test(structure_factors_test
  SOURCES gaussians_test.cc structure_factors_test.cc
  KERNELS hearth_diffuse_kernels)
