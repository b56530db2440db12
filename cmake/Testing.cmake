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
