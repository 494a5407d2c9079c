muster_add_gpu_test(transport_gpu_test SOURCES guest_test.cu transfer_test.cu
                    LSA_TEAM_SIZES 1)
# NCCL's device headers, included directly, have unused parameters.
target_compile_options(transport_gpu_test PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wno-unused-parameter>)
add_dependencies(transport_gpu_test muster_transport)

# The same tests on the paths that are not the default.
muster_add_gpu_case(transport_gpu_test.other_paths transport_gpu_test --lsa-team-size=1)
set_tests_properties(transport_gpu_test.other_paths PROPERTIES
  ENVIRONMENT "MUSTER_TRANSPORT_SHARED_MEMORY=off;MUSTER_TRANSPORT_HOST_SIGNALS=off;NCCL_GIN_NCONNECTIONS=2")

muster_add_gpu_test(transport_gpu_memory_test SOURCES memory_test.cpp
                    LIBRARIES muster_transport_client)
