add_executable(hearth-simulate simulate.cc)
target_link_libraries(hearth-simulate PRIVATE hearth_flags hearth_merge hearth_version)
