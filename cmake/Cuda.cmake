# Looks for the CUDA toolkit, and sets HEARTH_HAVE_CUDA.

option(HEARTH_EVERY_GPU "Compile for every GPU that the toolkit supports" OFF)

set(HEARTH_HAVE_CUDA OFF)
if(NOT HEARTH_CUDA OR HEARTH_SANITIZE)
  message(STATUS "hearth: CUDA is turned off, so this build is CPU-only")
  return()
endif()

find_program(HEARTH_NVCC NAMES ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX} nvcc
  HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES bin)
if(NOT HEARTH_NVCC)
  message(NOTICE "hearth: found no CUDA toolkit, so this build is CPU-only. "
                 "To use a GPU, install the toolkit or set CUDA_HOME.")
  return()
endif()

execute_process(COMMAND ${HEARTH_NVCC} --version OUTPUT_VARIABLE nvcc_banner)
if(NOT nvcc_banner MATCHES "release ([0-9.]+)" OR CMAKE_MATCH_1 VERSION_LESS 12)
  message(NOTICE "hearth: ${HEARTH_NVCC} is older than CUDA 12, so this build is CPU-only.")
  unset(HEARTH_NVCC CACHE)
  return()
endif()

set(HEARTH_HAVE_CUDA ON)
set(CMAKE_CUDA_COMPILER ${HEARTH_NVCC} CACHE FILEPATH "The CUDA compiler")
set(CMAKE_CUDA_ARCHITECTURES "75-virtual;90-real" CACHE STRING "The GPUs to compile for")
if(HEARTH_EVERY_GPU)
  # CMake's own "all" is a list from the year of its release.
  execute_process(COMMAND ${HEARTH_NVCC} --list-gpu-code OUTPUT_VARIABLE codes)
  string(REGEX MATCHALL "7[5-9]|[89][0-9]|[1-9][0-9][0-9]" codes "${codes}")
  list(TRANSFORM codes APPEND -real)
  set(CMAKE_CUDA_ARCHITECTURES 75-virtual ${codes})
endif()
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
message(STATUS "hearth: CUDA ${CUDAToolkit_VERSION}, for ${CMAKE_CUDA_ARCHITECTURES}")

set(CMAKE_CUDA_FLAGS_RELEASE "-DNDEBUG")
# CMake 3.25.1 does not know that nvcc takes C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)
# Relaxed constexpr lets kernels use std::min and std::array.
set(HEARTH_NVCC_OPTIONS --expt-relaxed-constexpr -fmad=false -lineinfo
  -Werror=cross-execution-space-call
  -Xcompiler=-ffp-contract=off,-fno-math-errno,-Wall,-Wextra,-Wno-missing-field-initializers)
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${HEARTH_NVCC_OPTIONS}>")
