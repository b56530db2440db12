# Each test builds one target, and passes if ptxas stops it for the right reason.

function(hearth_rejection_test name target reason)
  add_test(NAME KernelBuild.${name}
    COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --target ${target})
  set_tests_properties(KernelBuild.${name} PROPERTIES
    PASS_REGULAR_EXPRESSION "ptxas[^\n]*error[^\n]*${reason}" RESOURCE_LOCK build_tree)
endfunction()

hearth_kernels(hearth_rejected_spill SOURCES spill.cu)
hearth_rejection_test(FailsOnARegisterSpill hearth_rejected_spill "spilled")

hearth_kernels(hearth_rejected_fp64 FP32 fp64.cu)
hearth_rejection_test(FailsOnDoublePrecisionInAnFp32File hearth_rejected_fp64 "double precision")
