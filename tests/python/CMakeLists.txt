find_program(MUSTER_TOOLS_PYTHON python PATHS ${PROJECT_SOURCE_DIR}/.deps/venv/bin NO_DEFAULT_PATH)
if(MUSTER_TOOLS_PYTHON)
  add_test(NAME bindings COMMAND ${MUSTER_TOOLS_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_generator.py)
  set_tests_properties(bindings PROPERTIES LABELS unit TIMEOUT 120)
else()
  muster_skip_test(bindings "no Python with pycparser: run scripts/setup --tests")
endif()

if(NOT MUSTER_HAVE_PYTHON)
  muster_skip_test(python "no Python with Triton and Numba: run scripts/setup-languages")
  return()
endif()

set(pytest ${MUSTER_PYTHON} -m pytest -q -p no:cacheprovider)
set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(includes "$<TARGET_PROPERTY:muster_headers,INTERFACE_INCLUDE_DIRECTORIES>")
set(newest --modify PYTHONPATH=path_list_prepend:${PROJECT_SOURCE_DIR}/.deps/triton-newest)

add_test(NAME python.host COMMAND ${MUSTER_RUN_PYTHON}
  "MUSTER_TEST_CXX=${CMAKE_CXX_COMPILER}|-I$<JOIN:${includes},|-I>"
  ${pytest} ${here}/test_host.py ${here}/test_cuda.py ${here}/test_declarations.py
  ${here}/test_status.py ${here}/test_all_reduce_arguments.py)
add_test(NAME python.numba COMMAND ${MUSTER_RUN_PYTHON} ${pytest} ${here}/test_numba.py)
set(triton_tests ${here}/test_triton.py ${here}/test_triton_pipeline.py)
add_test(NAME python.triton COMMAND ${MUSTER_RUN_PYTHON} ${pytest} ${triton_tests})
set_tests_properties(python.host python.numba python.triton PROPERTIES LABELS unit TIMEOUT 900)
if(EXISTS ${PROJECT_SOURCE_DIR}/.deps/triton-newest)
  add_test(NAME python.triton_newest
           COMMAND ${MUSTER_RUN_PYTHON} ${newest} ${pytest} ${triton_tests})
  set_tests_properties(python.triton_newest PROPERTIES LABELS unit TIMEOUT 900)
else()
  muster_skip_test(python.triton_newest "the newest Triton is not installed")
endif()

# Skipped where there is no GPU, or where MUSTER_PYTHON has no PyTorch.
function(add_gpu_test name)
  add_test(NAME python.${name} COMMAND ${MUSTER_RUN_PYTHON} ${PROJECT_SOURCE_DIR}/scripts/launch ${ARGN})
  set_tests_properties(python.${name} PROPERTIES LABELS gpu TIMEOUT 600 RESOURCE_LOCK gpu
    SKIP_REGULAR_EXPRESSION "this host has no GPU;(No module named|could not import) '(torch|transformers)'")
endfunction()

set(examples ${PROJECT_SOURCE_DIR}/examples)
add_gpu_test(gpu.teams_of_all ${pytest} -rs ${here}/gpu)
if(MUSTER_BUILD_TRANSPORT)
  add_gpu_test(gpu.teams_of_2 --lsa-team-size 2 ${pytest} -rs ${here}/gpu)
endif()
add_gpu_test(doctor ${MUSTER_PYTHON} -m muster doctor --mpi)
add_gpu_test(example_triton ${MUSTER_PYTHON} ${examples}/05_triton/triton_all_reduce.py)
add_gpu_test(example_numba ${MUSTER_PYTHON} ${examples}/06_numba/numba_all_reduce.py)
add_gpu_test(example_pytorch ${here}/gpu/as_torchrun ${MUSTER_PYTHON} ${examples}/05_triton/fused_rms_norm.py)
add_gpu_test(example_all_gather_gemm ${here}/gpu/as_torchrun ${MUSTER_PYTHON} ${examples}/05_triton/all_gather_gemm.py)
add_gpu_test(example_llama ${here}/gpu/as_torchrun ${MUSTER_PYTHON} ${examples}/10_llama/llama.py)
