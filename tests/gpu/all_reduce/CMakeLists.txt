muster_add_gpu_test(gpu_all_reduce_test SOURCES results_test.cpp faults_test.cpp streams_test.cu
                    LIBRARIES muster_all_reduce LSA_TEAM_SIZES all 1 2)

if(MUSTER_BUILD_BITCODE)
  muster_add_kernel(test_flag_abi_kernels SOURCE flag_abi_kernels.c)
  muster_add_gpu_test(gpu_flag_test SOURCES flag_test.cu
                      LIBRARIES muster::muster test_flag_abi_kernels LSA_TEAM_SIZES all 2)
endif()
