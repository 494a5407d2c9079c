# Reads in PTX what no test on a lone GPU can show: the multimem kernel, fences and memory scopes.

# The library's kernels are slow to compile, so its own build leaves their PTX here.
set(kept ${CMAKE_CURRENT_BINARY_DIR}/kept)
file(MAKE_DIRECTORY ${kept})
target_compile_options(muster_collectives PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--keep;--keep-dir=${kept}>")

add_library(muster_all_reduce_ptx OBJECT kernels.cu)
target_link_libraries(muster_all_reduce_ptx PRIVATE muster::headers)
set_target_properties(muster_all_reduce_ptx PROPERTIES
  CUDA_PTX_COMPILATION ON CUDA_ARCHITECTURES 90-virtual)

add_test(NAME all_reduce.ptx COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_ptx.py
                                     ${kept} $<TARGET_OBJECTS:muster_all_reduce_ptx>)
set_tests_properties(all_reduce.ptx PROPERTIES LABELS codegen TIMEOUT 600 SKIP_RETURN_CODE 77
  ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/codegen/ordering)
