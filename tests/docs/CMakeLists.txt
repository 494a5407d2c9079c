add_test(NAME docs_test
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_docs.py --nvcc ${CMAKE_CUDA_COMPILER}
          --clang ${MUSTER_LLVM}/clang --nccl ${NCCL_INCLUDE_DIR})
set_tests_properties(docs_test PROPERTIES LABELS docs TIMEOUT 600)
