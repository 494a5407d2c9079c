muster_add_kernel(test_primitive_abi_kernels SOURCE abi_kernels.c)

add_library(muster_test_rig STATIC barrier_kernels.cu data_kernels.cu rig.cpp)
target_compile_options(muster_test_rig PRIVATE ${MUSTER_PROXY_ONLY})
target_link_libraries(muster_test_rig
  PUBLIC muster::muster muster_gpu_test_support PRIVATE test_primitive_abi_kernels muster_warnings)

muster_add_gpu_test(gpu_primitives_test SOURCES scenarios.cpp grid_test.cpp helper_test.cpp
                    cluster_test.cpp flags_test.cpp packets_test.cpp statistics_test.cpp
                    LIBRARIES muster_test_rig LSA_TEAM_SIZES all 2)
