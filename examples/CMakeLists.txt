add_library(muster_example_support INTERFACE)
target_include_directories(muster_example_support INTERFACE .)
target_link_libraries(muster_example_support INTERFACE muster::muster CUDA::cudart_static MPI::MPI_CXX muster_warnings)

# An example checks its own result, so it is a test too.
function(muster_add_example name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE muster_example_support)
  if(MUSTER_BUILD_TESTS)
    muster_add_launched_test(${name} ${name})
  endif()
endfunction()

muster_add_example(example_barrier 01_barrier/main.cu)
muster_add_example(example_one_shot_all_reduce 02_one_shot_all_reduce/main.cu)
muster_add_example(example_all_reduce 04_all_reduce/main.cpp)
target_link_libraries(example_all_reduce PRIVATE muster::collectives)
muster_add_example(example_mixture_of_experts 08_mixture_of_experts/main.cu)
muster_add_example(example_helper_warp 09_helper_warp/main.cu)

add_executable(example_slow_rank 13_slow_rank/main.cu)
target_link_libraries(example_slow_rank PRIVATE muster_example_support)
if(MUSTER_BUILD_TESTS AND MUSTER_HAVE_PYTHON)
  add_test(NAME example_slow_rank COMMAND ${MUSTER_RUN_PYTHON} ${MUSTER_PYTHON}
           ${PROJECT_SOURCE_DIR}/tests/python/slow_rank.py $<TARGET_FILE:example_slow_rank>)
  set_tests_properties(example_slow_rank PROPERTIES LABELS gpu RESOURCE_LOCK gpu
                       SKIP_REGULAR_EXPRESSION "this host has no GPU")
endif()

if(MUSTER_BUILD_BITCODE)
  muster_add_kernel(c_all_reduce SOURCE 03_c_kernel/all_reduce.c)
  muster_add_example(example_c_kernel 03_c_kernel/main.cpp)
  target_link_libraries(example_c_kernel PRIVATE c_all_reduce)
endif()

add_subdirectory(07_rust)
