add_executable(hearth-simulate simulate.cc)
target_compile_options(hearth-simulate PRIVATE -O0)  # It only parses flags, and CLI11 is large.
target_link_libraries(hearth-simulate PRIVATE hearth_merge CLI11::CLI11)
