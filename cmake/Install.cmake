# Sorts the executables by where they are defined, so that a new one needs no line here.
#
#   hearth_programs    all outside tests/ and bench/. These are what is installed.
#   hearth_benchmarks  those in bench/
#   hearth_bundle      both, and the tests of the code that runs in a worker
#
# One that is linked for the strict device has "strict" in its name, and belongs to none.

add_custom_target(hearth_programs)
add_custom_target(hearth_benchmarks)
add_custom_target(hearth_bundle)
add_dependencies(hearth_bundle hearth_programs hearth_benchmarks)

function(hearth_sort_executables folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE place)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(NOT type STREQUAL "EXECUTABLE" OR target MATCHES "strict")
      continue()
    endif()
    if(place MATCHES "^bench")
      add_dependencies(hearth_benchmarks ${target})
      install(TARGETS ${target} RUNTIME DESTINATION bin COMPONENT bundle EXCLUDE_FROM_ALL)
    elseif(place MATCHES "^tests/(kernels|server/(runtime|worker|workloads))")
      add_dependencies(hearth_bundle ${target})
      install(TARGETS ${target} RUNTIME DESTINATION bin COMPONENT bundle EXCLUDE_FROM_ALL)
    elseif(NOT place MATCHES "^tests")
      add_dependencies(hearth_programs ${target})
      install(TARGETS ${target} RUNTIME DESTINATION bin COMPONENT programs)
    endif()
  endforeach()
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child IN LISTS children)
    hearth_sort_executables(${child})
  endforeach()
endfunction()

# After every folder has been added.
cmake_language(DEFER CALL hearth_sort_executables ${PROJECT_SOURCE_DIR})

# A bundle carries its libraries in lib/hearth. The old kind of tag is the one that also serves the
# libraries which those libraries need.
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib/hearth")
# Else CMake pads the build tree's path with empty entries, which mean the current folder.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
add_link_options(LINKER:--disable-new-dtags)
