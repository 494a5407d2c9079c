# The all-reduce that the first release had among its examples, as a layer over the library.

# The plan makes no CUDA call, so the CPU tests can link it.
add_library(muster_all_reduce_plan STATIC EXCLUDE_FROM_ALL plan.cpp)
target_include_directories(muster_all_reduce_plan PUBLIC .)
target_link_libraries(muster_all_reduce_plan PUBLIC muster::headers PRIVATE muster_warnings)

add_library(muster_all_reduce STATIC EXCLUDE_FROM_ALL all_reduce.cpp)
target_link_libraries(muster_all_reduce
  PUBLIC muster_all_reduce_plan muster::collectives CUDA::cudart_static PRIVATE muster_warnings)
