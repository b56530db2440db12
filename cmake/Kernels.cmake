# hearth_kernels(<name> SOURCES <file>... [FP32 <file>...] [LINK <kernel library>...])
#
# Builds a folder of kernels. <name> is the product: its .cu files go through nvcc, or through the
# C++ compiler when there is no toolkit. <name>_strict holds the same text compiled for the strict
# device. .cc files are host code and are shared by both. FP32 lists the .cu files in which double
# precision is an error.
#
# Code that only calls kernels links neither; each program picks one (see hearth_device_test).
function(hearth_kernels name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;FP32;LINK")
  message(FATAL_ERROR "hearth_kernels needs kernels/device")
endfunction()
