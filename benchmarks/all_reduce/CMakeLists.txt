option(MUSTER_BENCHMARK_PEERS "Time FlashInfer's and vLLM's all-reduces too" OFF)
set(MUSTER_PEER_HEADERS "" CACHE PATH "The folder that scripts/get-peer-headers filled")

add_executable(bench_all_reduce main.cpp kernels.cu)
target_link_libraries(bench_all_reduce PRIVATE muster_collectives muster_benchmark_support)

if(MUSTER_BENCHMARK_PEERS)
  if(NOT EXISTS "${MUSTER_PEER_HEADERS}/vllm/custom_all_reduce.cuh")
    message(FATAL_ERROR "MUSTER_BENCHMARK_PEERS needs the peers' headers: run "
                        "'scripts/get-peer-headers FOLDER', and set MUSTER_PEER_HEADERS to FOLDER")
  endif()
  # Apart from the program, since Muster's warnings are not for other projects' code.
  add_library(muster_benchmark_peers OBJECT flashinfer.cu vllm.cu)
  target_include_directories(muster_benchmark_peers PRIVATE ..)
  target_include_directories(muster_benchmark_peers SYSTEM PRIVATE ${MUSTER_PEER_HEADERS})
  target_compile_definitions(muster_benchmark_peers PUBLIC MUSTER_BENCHMARK_PEERS)
  target_compile_options(muster_benchmark_peers PRIVATE --expt-relaxed-constexpr)
  target_link_libraries(muster_benchmark_peers PRIVATE muster::muster)
  target_link_libraries(bench_all_reduce PRIVATE muster_benchmark_peers)
endif()
