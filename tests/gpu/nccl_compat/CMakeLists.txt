if(NOT TARGET muster::nccl_device)
  return()
endif()

get_target_property(merged muster::nccl_device BITCODE)
muster_add_kernel(nccl_compat_kernels SOURCE kernels.cu LLVM ${MUSTER_NEW_LLVM} BITCODE ${merged}
                  FLAGS ${MUSTER_CLANG_CUDA_FLAGS} -std=gnu++17)
add_dependencies(nccl_compat_kernels muster::nccl_device)

muster_add_gpu_test(gpu_nccl_compat_test SOURCES wrapper_test.cpp
                    LIBRARIES muster::muster nccl_compat_kernels LSA_TEAM_SIZES all 1 2)
