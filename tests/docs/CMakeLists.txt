add_test(NAME docs_test
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_docs.py --nvcc ${CMAKE_CUDA_COMPILER}
          --clang ${MUSTER_LLVM}/clang --nccl ${NCCL_INCLUDE_DIR})
set_tests_properties(docs_test PROPERTIES LABELS docs TIMEOUT 600)

# add_snippet_test(<name> <why it cannot run, or ""> <command>...)
function(add_snippet_test name obstacle)
  if(obstacle)
    muster_skip_test(${name} "${obstacle}")
  else()
    add_test(NAME ${name} COMMAND ${ARGN})
  endif()
  set_tests_properties(${name} PROPERTIES LABELS docs TIMEOUT 600)
endfunction()

set(here ${CMAKE_CURRENT_SOURCE_DIR})
add_snippet_test(docs_test.rust "${MUSTER_RUST_OBSTACLE}" Python3::Interpreter -B ${here}/check_rust.py
  --cargo=${MUSTER_CARGO} --rustc=${MUSTER_RUSTC} --sysroot=${MUSTER_RUST_SYSROOT})

find_program(MUSTER_MYPY mypy HINTS ${PROJECT_SOURCE_DIR}/.deps/venv/bin)
set(obstacle "")
if(NOT MUSTER_MYPY)
  set(obstacle "no mypy: run scripts/setup --tests")
endif()
add_snippet_test(docs_test.python_types "${obstacle}"
  Python3::Interpreter -B ${here}/check_types.py --mypy=${MUSTER_MYPY})

set(obstacle "")
if(NOT MUSTER_HAVE_PYTHON)
  set(obstacle "no Python with Triton and Numba: run scripts/setup-languages")
endif()
add_snippet_test(docs_test.python_kernels "${obstacle}"
  ${MUSTER_RUN_PYTHON} ${MUSTER_PYTHON} -B ${here}/check_kernels.py)
