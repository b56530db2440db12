# Each folder here mirrors a source folder.

add_library(hearth_test_support support/files.cc)
target_link_libraries(hearth_test_support PUBLIC hearth_base GTest::gmock)
target_compile_definitions(hearth_test_support PRIVATE HEARTH_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

add_subdirectory(base)
