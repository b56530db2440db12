hearth_kernels(hearth_reion_kernels
  SOURCES
    abundance.cc
    conditional.cu
    conditional_simd.cc
    evolution.cc
    global.cc
    ionisation.cu
    ionisation_simd.cc
    mass_function.cc
    recombination.cc
)

# GCC vectorises a loop that chooses between values only if it may compute both. No bit changes.
set_property(SOURCE abundance.cc ionisation_simd.cc recombination.cc
  APPEND PROPERTY COMPILE_OPTIONS -fno-trapping-math)
