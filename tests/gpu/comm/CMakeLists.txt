muster_add_gpu_test(gpu_comm_test SOURCES attach_test.cpp collective_test.cpp gin_test.cu
                    stream_barrier_test.cu tear_down_test.cu
                    LIBRARIES muster::muster test_gin_abi_kernel LSA_TEAM_SIZES all 2)
target_compile_options(gpu_comm_test PRIVATE ${MUSTER_PROXY_ONLY})
muster_add_kernel(test_gin_abi_kernel SOURCE gin_abi_kernel.c)

muster_add_gpu_test(gpu_enable_transport_test SOURCES enable_transport_test.cpp LIBRARIES muster::muster)
muster_add_gpu_test(gpu_lost_rank_test SOURCES lost_rank_test.cpp LIBRARIES muster::muster
                    LSA_TEAM_SIZES all 2)
muster_add_gpu_test(gpu_failed_rank_test SOURCES failed_rank_test.cpp LIBRARIES muster::muster
                    LSA_TEAM_SIZES all 2)

muster_add_gpu_test(gpu_resident_test SOURCES resident_test.cu LIBRARIES muster::muster)
target_compile_options(gpu_resident_test PRIVATE ${MUSTER_PROXY_ONLY})
