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
  ${here}/test_status.py ${here}/test_all_reduce_arguments.py ${here}/test_doctor.py
  ${here}/test_doctor_transport.py ${here}/test_borrow.py)
add_test(NAME python.numba COMMAND ${MUSTER_RUN_PYTHON} ${pytest} ${here}/test_numba.py)
add_test(NAME python.nvrtc COMMAND ${MUSTER_RUN_PYTHON} ${pytest} ${here}/test_nvrtc.py)
add_test(NAME python.thorough COMMAND ${MUSTER_RUN_PYTHON} ${pytest} ${here}/thorough)
file(GLOB report_tests CONFIGURE_DEPENDS test_report*.py)
add_test(NAME python.report COMMAND ${MUSTER_RUN_PYTHON} ${pytest} ${report_tests})
set(triton_tests ${here}/test_triton.py ${here}/test_triton_pipeline.py ${here}/test_autotune.py)
add_test(NAME python.triton COMMAND ${MUSTER_RUN_PYTHON} ${pytest} ${triton_tests})
set_tests_properties(python.host python.numba python.nvrtc python.thorough python.report
                     python.triton PROPERTIES LABELS unit TIMEOUT 900)
if(EXISTS ${PROJECT_SOURCE_DIR}/.deps/triton-newest)
  add_test(NAME python.triton_newest
           COMMAND ${MUSTER_RUN_PYTHON} ${newest} ${pytest} ${triton_tests})
  set_tests_properties(python.triton_newest PROPERTIES LABELS unit TIMEOUT 900)
else()
  muster_skip_test(python.triton_newest "the newest Triton is not installed")
endif()

# The GPU tests run the CuTe DSL's kernels from cubins, so their host does not need the DSL.
if(MUSTER_HAVE_CUTE)
  add_test(NAME python.cute COMMAND ${MUSTER_RUN_PYTHON} ${pytest} ${here}/test_cute.py)
  set_tests_properties(python.cute PROPERTIES LABELS unit TIMEOUT 900)
  set(cubins ${PROJECT_BINARY_DIR}/lib/cute_tests.zip)
  file(GLOB_RECURSE scripts ${PROJECT_SOURCE_DIR}/wrappers/python/muster/*.py
       ${PROJECT_SOURCE_DIR}/examples/11_cute/*.py)
  add_custom_command(OUTPUT ${cubins}
    DEPENDS cute_kernels.py ${scripts} muster_device ${PROJECT_BINARY_DIR}/lib/libmuster_device.bc
    COMMAND ${MUSTER_RUN_PYTHON} ${MUSTER_PYTHON} ${here}/cute_kernels.py
            --architectures ${MUSTER_CUBIN_ARCHITECTURES} --output ${cubins}
    COMMENT "Compiling the CuTe DSL's test kernels" VERBATIM)
  add_custom_target(cute_test_cubins ALL DEPENDS ${cubins})
else()
  muster_skip_test(python.cute "no CuTe DSL: run scripts/setup-languages")
endif()

# Skipped where there is no GPU, or where MUSTER_PYTHON has no PyTorch.
function(add_gpu_test name)
  add_test(NAME python.${name} COMMAND ${MUSTER_RUN_PYTHON} ${PROJECT_SOURCE_DIR}/scripts/launch ${ARGN})
  set_tests_properties(python.${name} PROPERTIES LABELS gpu TIMEOUT 600 RESOURCE_LOCK gpu
    SKIP_REGULAR_EXPRESSION "this host has no GPU;(No module named|could not import) '(torch|transformers|cupy|cutlass)'")
endfunction()

set(examples ${PROJECT_SOURCE_DIR}/examples)
add_gpu_test(gpu.teams_of_all ${pytest} -rs ${here}/gpu)
if(MUSTER_BUILD_TRANSPORT)
  add_gpu_test(gpu.teams_of_2 --lsa-team-size 2 ${pytest} -rs ${here}/gpu)
endif()
add_gpu_test(doctor ${MUSTER_PYTHON} -m muster doctor --mpi)
set(thorough ${MUSTER_PYTHON} -m muster doctor --thorough --check-seconds 0.05 --timeout 120)
set(reports ${PROJECT_BINARY_DIR}/thorough)
add_gpu_test(thorough.mpirun.teams_of_all ${thorough} --output ${reports}.mpirun.all.json)
add_gpu_test(thorough.torchrun.teams_of_all ${here}/gpu/as_torchrun ${thorough}
             --output ${reports}.torchrun.all.json)
if(MUSTER_BUILD_TRANSPORT)
  add_gpu_test(thorough.mpirun.teams_of_2 --lsa-team-size 2 ${thorough} --output ${reports}.mpirun.2.json)
  add_gpu_test(thorough.torchrun.teams_of_2 --lsa-team-size 2 ${here}/gpu/as_torchrun ${thorough}
               --output ${reports}.torchrun.2.json)
endif()
add_gpu_test(example_triton ${MUSTER_PYTHON} ${examples}/05_triton/triton_all_reduce.py)
add_gpu_test(example_numba ${MUSTER_PYTHON} ${examples}/06_numba/numba_all_reduce.py)
add_gpu_test(example_cute ${MUSTER_PYTHON} ${examples}/11_cute/cute_all_reduce.py)
add_gpu_test(example_cupy ${MUSTER_PYTHON} ${examples}/12_cupy/cupy_all_gather.py)
add_gpu_test(example_pytorch ${here}/gpu/as_torchrun ${MUSTER_PYTHON} ${examples}/05_triton/fused_rms_norm.py)
add_gpu_test(example_all_gather_gemm ${here}/gpu/as_torchrun ${MUSTER_PYTHON} ${examples}/05_triton/all_gather_gemm.py)
add_gpu_test(example_llama ${here}/gpu/as_torchrun ${MUSTER_PYTHON} ${examples}/10_llama/llama.py)
