hearth_device_test(reion_fields_test
  SOURCES fields_test.cc lightcone_test.cc
  KERNELS hearth_reion_kernels
  LINK hearth_test_data)

hearth_device_test(reion_heating_test
  SOURCES heating_test.cc
  KERNELS hearth_reion_kernels
  LINK hearth_test_data)

hearth_device_test(reion_evolution_test
  SOURCES evolution_test.cc sources_test.cc
  KERNELS hearth_reion_kernels
  LINK hearth_test_data)
