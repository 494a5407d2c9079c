muster_add_kernel(test_bitcode_kernels SOURCE bitcode_kernels.cu FLAGS ${MUSTER_CLANG_CUDA_FLAGS} -std=gnu++17)

add_library(muster_test_stage STATIC lsa_kernels.cu network_kernels.cu stage.cpp)
target_include_directories(muster_test_stage PUBLIC .)
target_compile_options(muster_test_stage PRIVATE ${MUSTER_PROXY_ONLY})
target_link_libraries(muster_test_stage
  PUBLIC muster::muster muster_gpu_test_support PRIVATE test_bitcode_kernels muster_warnings)

muster_add_gpu_test(gpu_barrier_test SOURCES rounds_test.cpp faults_test.cpp network_test.cpp
                    LIBRARIES muster_test_stage LSA_TEAM_SIZES all 1 2 4)

if(MUSTER_BUILD_EXAMPLES)
  add_executable(gpu_soak soak.cpp)
  target_link_libraries(gpu_soak PRIVATE muster_test_stage muster_test_rig muster_example_support)
  muster_add_launched_test(gpu_soak.lsa gpu_soak LAUNCH -n 4 ARGUMENTS --rounds 10000000)
  muster_add_launched_test(gpu_soak.hierarchical gpu_soak LAUNCH -n 4 --lsa-team-size 2
                           ARGUMENTS --rounds 100000 --ctas 8)
  muster_add_launched_test(gpu_soak.primitives gpu_soak LAUNCH -n 4
                           ARGUMENTS --primitive grid,helper,cluster,flags,packets --seconds 3)
  muster_add_launched_test(gpu_soak.grid_across_teams gpu_soak LAUNCH -n 4 --lsa-team-size 2
                           ARGUMENTS --primitive grid --seconds 3 --ctas 8)
endif()
