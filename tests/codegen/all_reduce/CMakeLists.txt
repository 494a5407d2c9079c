# Reads in PTX what no test on a lone GPU can show: the multimem kernel, and memory scopes.

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

set(ptx ${CMAKE_CURRENT_BINARY_DIR}/kernels.ptx)
add_custom_command(OUTPUT ${ptx} DEPENDS kernels.cu DEPFILE ${ptx}.d
  COMMAND ${CMAKE_CUDA_COMPILER} -ccbin ${CMAKE_CXX_COMPILER} -std=c++20 -DNDEBUG -arch=sm_90
          -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/examples/04_all_reduce
          -I${NCCL_INCLUDE_DIR} ${MUSTER_PROXY_ONLY}
          -MD -MF ${ptx}.d -ptx ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu -o ${ptx}
  VERBATIM)
add_custom_target(muster_all_reduce_ptx ALL DEPENDS ${ptx})
add_test(NAME all_reduce.ptx COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_ptx.py ${ptx})
set_tests_properties(all_reduce.ptx PROPERTIES LABELS codegen TIMEOUT 600)
