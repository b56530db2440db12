hearth_test(runtime_test
  SOURCES input_test.cc resident_cache_test.cc
  LINK hearth_runtime hearth_device ZLIB::ZLIB)
