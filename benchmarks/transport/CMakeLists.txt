find_library(UCP_LIBRARY ucp HINTS ${UCX_INCLUDE_DIR}/../lib REQUIRED)
find_library(UCS_LIBRARY ucs HINTS ${UCX_INCLUDE_DIR}/../lib REQUIRED)

add_executable(bench_transport main.cu plain_ucx.cpp)
target_link_libraries(bench_transport
  PRIVATE muster_benchmark_support muster_transport_core ${UCP_LIBRARY} ${UCS_LIBRARY})
# NCCL's device headers, included directly, have unused parameters.
target_compile_options(bench_transport PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wno-unused-parameter>)
add_dependencies(bench_transport muster_transport)
