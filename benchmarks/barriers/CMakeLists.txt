muster_add_kernel(bench_muster_bitcode SOURCE muster_bitcode.c)

add_executable(bench_barriers main.cpp rig.cpp lsa.cu bitcode.cpp network.cu stream.cu
               grid.cu helper.cu packets.cu)
target_link_libraries(bench_barriers PRIVATE muster::muster muster_benchmark_support bench_muster_bitcode)

if(TARGET muster::nccl_device)
  # One source and one compiler: only the library differs.
  set(wrapper SOURCE nccl_wrapper.cu LLVM ${MUSTER_NEW_LLVM} FLAGS ${MUSTER_CLANG_CUDA_FLAGS} -std=gnu++17)
  get_target_property(merged muster::nccl_device BITCODE)
  muster_add_kernel(bench_nccl_compat_bitcode BITCODE ${merged} ${wrapper})
  add_dependencies(bench_nccl_compat_bitcode muster::nccl_device)
  if(NCCL_VERSION VERSION_GREATER 2.32.3)  # whose bitcode has only the ncclIr names
    list(APPEND wrapper -DIR_NAMES)
    muster_add_kernel(bench_nccl_ir_compat_bitcode BITCODE ${merged} ${wrapper})
    add_dependencies(bench_nccl_ir_compat_bitcode muster::nccl_device)
    target_link_libraries(bench_barriers PRIVATE bench_nccl_ir_compat_bitcode)
  endif()
  muster_add_kernel(bench_nccl_bitcode BITCODE ${NCCL_BITCODE} ${wrapper})
  target_link_libraries(bench_barriers PRIVATE bench_nccl_bitcode bench_nccl_compat_bitcode)
  set_source_files_properties(bitcode.cpp PROPERTIES COMPILE_DEFINITIONS HAVE_NCCL_BITCODE)
else()
  muster_leave_out("the benchmark of NCCL's wrapper" "libmuster_nccl_device.bc is not built")
endif()
