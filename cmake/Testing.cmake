if(NOT HEARTH_TESTS)
  return()
endif()

enable_testing()
find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# hearth_test(<name> SOURCES <file>... [LINK <library>...])
#
# One GoogleTest program in bin/, beside the programs that it may start. Test bodies are not
# optimised, which halves their compile time.
function(hearth_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
  add_executable(${name} ${arg_SOURCES})
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE ${arg_LINK} hearth_test_support GTest::gmock_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)
endfunction()

# hearth_device_test(<name> SOURCES <file>... [KERNELS <kernel library>...] [LINK <library>...])
#
# A test of code that runs on a device. See tests/support/device_test.h.
function(hearth_device_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;KERNELS;LINK")
  hearth_test(${name} SOURCES ${arg_SOURCES}
    LINK ${arg_LINK} hearth_device_test_support ${arg_KERNELS} hearth_device)
endfunction()
