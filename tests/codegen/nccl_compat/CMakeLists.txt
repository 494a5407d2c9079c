if(NCCL_VERSION VERSION_LESS 2.32)
  muster_skip_test(efa_codegen_test "it needs NCCL 2.32 or later")
else()
  set(ptx ${CMAKE_CURRENT_BINARY_DIR}/efa.ptx)
  add_custom_command(OUTPUT ${ptx} DEPENDS efa.cu DEPFILE ${ptx}.d
    COMMAND ${CMAKE_CUDA_COMPILER} -ccbin ${CMAKE_CXX_COMPILER} -std=c++17 -DNDEBUG -arch=sm_90
            -DNCCL_GIN_PROXY_ENABLE=0 -DNCCL_GIN_GDAKI_ENABLE=0 -DNCCL_GIN_GPI_ENABLE=0
            -I${PROJECT_SOURCE_DIR}/include -I${NCCL_INCLUDE_DIR}
            -MD -MF ${ptx}.d -ptx ${CMAKE_CURRENT_SOURCE_DIR}/efa.cu -o ${ptx}
    VERBATIM)
  add_custom_target(efa_kernels ALL DEPENDS ${ptx})
  add_test(NAME efa_codegen_test
           COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/check_efa.py ${ptx})
  set_tests_properties(efa_codegen_test PROPERTIES LABELS codegen TIMEOUT 60)
endif()

if(NOT TARGET muster::nccl_device)
  muster_skip_test(nccl_compat_codegen_test "libmuster_nccl_device.bc is not built")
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
set(callers ${stem}.80.kernel.bc)
set(linked ${stem}.80.ptx ${stem}.90.ptx ${stem}.100.ptx)

if(NCCL_VERSION VERSION_GREATER 2.32.3)
  muster_compile_kernel(${stem}.ir SOURCE callers.cu ARCHITECTURE 90 LLVM ${MUSTER_NEW_LLVM}
                        BITCODE ${merged} FLAGS ${MUSTER_CLANG_CUDA_FLAGS} -std=gnu++17 -DIR_NAMES)
  list(APPEND callers ${stem}.ir.kernel.bc)
  list(APPEND linked ${stem}.ir.ptx)
endif()
add_custom_target(nccl_compat_callers ALL DEPENDS ${linked})
add_dependencies(nccl_compat_callers muster::nccl_device)

add_test(NAME nccl_compat_codegen_test
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/check.py Library Merge LinkedKernels
          --llvm ${MUSTER_NEW_LLVM}
          --nccl ${NCCL_BITCODE} --compat ${compat} --merged ${merged}
          --callers ${callers} --ptx ${linked})
set_tests_properties(nccl_compat_codegen_test PROPERTIES LABELS unit TIMEOUT 600)
