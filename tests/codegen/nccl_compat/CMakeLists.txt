if(NOT TARGET muster::nccl_device)
  return()
endif()

get_target_property(compat muster::nccl_compat BITCODE)
get_target_property(merged muster::nccl_device BITCODE)
set(stem ${CMAKE_CURRENT_BINARY_DIR}/callers)

# The oldest LLVM takes Muster's library alone. The later architectures reuse that compilation of
# the callers, and take the merged library.
muster_compile_kernel(${stem}.80 SOURCE callers.cu ARCHITECTURE 80 BITCODE ${compat}
                      FLAGS ${MUSTER_CLANG_CUDA_FLAGS} -std=gnu++17)
foreach(architecture 90 100)
  muster_compile_kernel(${stem}.${architecture} SOURCE ${stem}.80.kernel.bc
                        ARCHITECTURE ${architecture} LLVM ${MUSTER_NEW_LLVM} BITCODE ${merged})
endforeach()
add_custom_target(nccl_compat_callers ALL DEPENDS ${stem}.80.cubin ${stem}.90.cubin ${stem}.100.cubin)
add_dependencies(nccl_compat_callers muster::nccl_device)

add_test(NAME nccl_compat_codegen_test
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/check.py --llvm ${MUSTER_NEW_LLVM}
          --nccl ${NCCL_BITCODE} --compat ${compat} --merged ${merged}
          --callers ${stem}.80.kernel.bc --ptx ${stem}.80.ptx ${stem}.90.ptx ${stem}.100.ptx)
set_tests_properties(nccl_compat_codegen_test PROPERTIES LABELS unit TIMEOUT 600)
