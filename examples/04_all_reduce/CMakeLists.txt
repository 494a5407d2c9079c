# The plan makes no CUDA call, so the CPU tests can link it.
add_library(muster_all_reduce_plan STATIC plan.cpp)
target_include_directories(muster_all_reduce_plan PUBLIC .)
target_link_libraries(muster_all_reduce_plan PUBLIC muster::headers PRIVATE muster_warnings)

add_library(muster_all_reduce STATIC all_reduce.cpp kernels/kernels.cu)
target_link_libraries(muster_all_reduce
  PUBLIC muster_all_reduce_plan muster::muster CUDA::cudart_static PRIVATE muster_warnings)

if(MUSTER_BUILD_EXAMPLES)
  muster_add_example(example_all_reduce main.cpp)
  target_link_libraries(example_all_reduce PRIVATE muster_all_reduce)
endif()
