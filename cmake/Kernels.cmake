include(Cuda)

set(HEARTH_KERNEL_OPTIMIZATION $<$<CONFIG:Release>:$<IF:$<BOOL:${HEARTH_SANITIZE}>,-O1,-O3>>)
set(HEARTH_NO_SPILLS -Xptxas=--warn-on-spills,--warning-as-error)
set(HEARTH_NO_FP64 -Xptxas=--warn-on-double-precision-use)

# Highway, with AVX-512, AVX2 and its portable fallback.
add_library(hearth_highway INTERFACE)
target_link_libraries(hearth_highway INTERFACE hwy::hwy)
target_compile_definitions(hearth_highway INTERFACE "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4)")

# Sets <out> to C++ files that each include one of the .cu files which follow. A source file has one
# language in a folder, and these are compiled as two.
function(hearth_as_cxx out target)
  set(wrappers)
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    cmake_path(GET source FILENAME file)
    set(wrapper ${CMAKE_CURRENT_BINARY_DIR}/${target}.sources/${file}.cc)
    file(CONFIGURE OUTPUT ${wrapper} CONTENT "#include \"${source}\"\n")
    list(APPEND wrappers ${wrapper})
  endforeach()
  set(${out} ${wrappers} PARENT_SCOPE)
endfunction()

# As hearth_as_cxx, for the strict device.
function(hearth_strict_sources out target)
  hearth_as_cxx(wrappers ${target} ${ARGN})
  # Line tables name the place of a bug. The optimiser must not add accesses that the source does
  # not make, such as a load moved out of the branch that guards it.
  set(options -DHEARTH_STRICT -O1 -g1 -Wno-unknown-pragmas -fno-strict-aliasing
    -fno-tree-loop-im -fno-ssa-phiopt)
  if(NOT HEARTH_SANITIZE)
    # See kernels/device/strict/hooks.cc. Libraries must not think that ThreadSanitizer is there.
    list(APPEND options -fsanitize=thread --param=tsan-instrument-func-entry-exit=0
      -U__SANITIZE_THREAD__ -fno-builtin-memcpy -fno-builtin-memmove -fno-builtin-memset)
  endif()
  set_property(SOURCE ${wrappers} PROPERTY COMPILE_OPTIONS ${options})
  set(${out} ${wrappers} PARENT_SCOPE)
endfunction()

# Sets <out> to the libraries which follow, each in its strict form if it has one.
function(hearth_strict_libraries out)
  set(libraries)
  foreach(library IN LISTS ARGN)
    if(TARGET ${library}_strict)
      string(APPEND library _strict)
    endif()
    list(APPEND libraries ${library})
  endforeach()
  set(${out} ${libraries} PARENT_SCOPE)
endfunction()

# hearth_kernels(<name> SOURCES <file>... [FP32 <file>...] [LINK <library>...])
#
# Builds a folder of kernels. <name> is the product: its .cu files go through nvcc, or through the
# C++ compiler when there is no toolkit. <name>_strict holds the same text compiled for the strict
# device. .cc files are host code, may use Highway, and are shared by both. FP32 lists the .cu files
# in which double precision is an error. A register spill is an error in all of them. A kernel
# library in LINK must already be defined, and <name>_strict gets its strict form.
#
# Code that only calls kernels links neither; each program picks one (see hearth_device_test).
function(hearth_kernels name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;FP32;LINK")
  set(kernels ${arg_SOURCES} ${arg_FP32})
  list(REMOVE_DUPLICATES kernels)
  set(host ${kernels})
  list(FILTER kernels INCLUDE REGEX "\\.cu$")
  list(FILTER host INCLUDE REGEX "\\.cc$")

  set(host_objects)
  if(host)
    add_library(${name}_host OBJECT ${host})
    target_compile_options(${name}_host PRIVATE ${HEARTH_KERNEL_OPTIMIZATION})
    target_link_libraries(${name}_host PRIVATE hearth_device_api hearth_highway ${arg_LINK})
    set(host_objects $<TARGET_OBJECTS:${name}_host>)
  endif()

  if(HEARTH_HAVE_CUDA)
    add_library(${name} ${kernels} ${host_objects})
    target_compile_options(${name} PRIVATE ${HEARTH_NO_SPILLS})
    set_property(SOURCE ${arg_FP32} APPEND PROPERTY COMPILE_OPTIONS ${HEARTH_NO_FP64})
  else()
    hearth_as_cxx(wrappers ${name} ${kernels})
    add_library(${name} ${wrappers} ${host_objects})
    target_compile_options(${name} PRIVATE -Wno-unknown-pragmas)
  endif()
  target_compile_options(${name} PRIVATE ${HEARTH_KERNEL_OPTIMIZATION})
  target_link_libraries(${name} PUBLIC ${arg_LINK} hearth_device hearth_highway)

  if(HEARTH_TESTS)
    hearth_strict_sources(wrappers ${name}_strict ${kernels})
    hearth_strict_libraries(libraries ${arg_LINK} hearth_device)
    add_library(${name}_strict ${wrappers} ${host_objects})
    target_link_libraries(${name}_strict PUBLIC ${libraries} hearth_highway)
  endif()
endfunction()
