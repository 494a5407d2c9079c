muster_add_kernel(bench_muster_bitcode SOURCE muster_bitcode.c)

add_executable(bench_barriers main.cpp rig.cpp lsa.cu bitcode.cpp network.cu stream.cpp)
target_link_libraries(bench_barriers PRIVATE muster::muster muster_benchmark_support bench_muster_bitcode)

if(MUSTER_NEW_LLVM AND NCCL_BITCODE)
  muster_add_kernel(bench_nccl_bitcode SOURCE nccl_wrapper.cu LLVM ${MUSTER_NEW_LLVM}
    BITCODE ${NCCL_BITCODE} FLAGS ${MUSTER_CLANG_CUDA_FLAGS} -std=gnu++17)
  target_link_libraries(bench_barriers PRIVATE bench_nccl_bitcode)
  set_source_files_properties(bitcode.cpp PROPERTIES COMPILE_DEFINITIONS HAVE_NCCL_BITCODE)
else()
  message(STATUS "The benchmark leaves out NCCL's bitcode: it needs that file and LLVM 20 or later")
endif()
