add_library(muster_all_reduce STATIC all_reduce.cpp plan.cpp kernels/kernels.cu)
target_include_directories(muster_all_reduce PUBLIC .)
target_link_libraries(muster_all_reduce PUBLIC muster::muster CUDA::cudart_static PRIVATE muster_warnings)

if(MUSTER_BUILD_EXAMPLES)
  muster_add_example(example_all_reduce main.cpp)
  target_link_libraries(example_all_reduce PRIVATE muster_all_reduce)
endif()
