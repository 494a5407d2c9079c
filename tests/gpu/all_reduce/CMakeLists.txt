muster_add_gpu_test(gpu_all_reduce_test
  SOURCES results_test.cpp norm_test.cpp faults_test.cpp objects_test.cpp released_test.cpp
          streams_test.cu
  LIBRARIES muster::collectives muster_all_reduce LSA_TEAM_SIZES all 1 2)
# PyTorch builds its extensions with these, and the headers must compile there.
set_source_files_properties(released_test.cpp streams_test.cu PROPERTIES COMPILE_DEFINITIONS
  "__CUDA_NO_HALF_OPERATORS__;__CUDA_NO_HALF_CONVERSIONS__;__CUDA_NO_HALF2_OPERATORS__;__CUDA_NO_BFLOAT16_CONVERSIONS__")

if(MUSTER_BUILD_BITCODE)
  muster_add_kernel(test_flag_abi_kernels SOURCE flag_abi_kernels.c)
  muster_add_gpu_test(gpu_flag_test SOURCES flag_test.cu
                      LIBRARIES muster::muster test_flag_abi_kernels LSA_TEAM_SIZES all 2)
endif()
