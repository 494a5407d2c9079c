# Finds the tools of scripts/setup-languages, for the examples, tests and benchmarks.
#
#   MUSTER_PYTHON           an interpreter with Triton, numba-cuda, mpi4py and pytest
#   MUSTER_HAVE_PYTHON      whether there is one
#   MUSTER_HAVE_CUTE        whether MUSTER_RUN_PYTHON also gives it the CuTe DSL
#   MUSTER_RUN_PYTHON       a command that runs it on this build, with the package from source
#   MUSTER_CUBIN_ARCHITECTURES  what its kernels are compiled for ahead of time
#   MUSTER_RUST_OBSTACLE    why Rust kernels cannot be built, or empty

set(_deps ${PROJECT_SOURCE_DIR}/.deps)
find_program(MUSTER_PYTHON python PATHS ${_deps}/languages/bin NO_DEFAULT_PATH)
if(MUSTER_PYTHON AND MUSTER_BUILD_BITCODE AND MUSTER_BUILD_LTO_IR)
  set(MUSTER_HAVE_PYTHON TRUE)
else()
  muster_leave_out("the Python tests and the benchmark of languages"
                   "they need the bitcode, the LTO-IR and scripts/setup-languages")
endif()
cmake_path(GET NCCL_LIBRARY PARENT_PATH _nccl_folder)
set(MUSTER_RUN_PYTHON ${CMAKE_COMMAND} -E env MUSTER_ROOT=${PROJECT_BINARY_DIR}
  TRITON_CACHE_DIR=${PROJECT_BINARY_DIR}/triton_cache
  --modify PYTHONPATH=path_list_prepend:${PROJECT_SOURCE_DIR}/wrappers/python
  --modify LD_LIBRARY_PATH=path_list_prepend:${_nccl_folder}:${PROJECT_BINARY_DIR}/lib)
if(EXISTS ${_deps}/cute/recipe)
  set(MUSTER_HAVE_CUTE TRUE)
  # Python reads no .pth file in PYTHONPATH, so this names the folder that the DSL's would add.
  list(APPEND MUSTER_RUN_PYTHON --modify
       PYTHONPATH=path_list_append:${_deps}/cute:${_deps}/cute/nvidia_cutlass_dsl/dsl_packages)
endif()
string(REGEX MATCHALL "[0-9]+" MUSTER_CUBIN_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}")
if(NOT MUSTER_CUBIN_ARCHITECTURES)  # "native", "all" and the like
  set(MUSTER_CUBIN_ARCHITECTURES 80 90 100)
endif()

set(MUSTER_RUST_OBSTACLE "the bitcode is not built")
if(MUSTER_BUILD_BITCODE)
  if(NOT MUSTER_RUST_SYSROOT AND EXISTS ${_deps}/rust-sysroot/recipe)
    set(MUSTER_RUST_SYSROOT ${_deps}/rust-sysroot)
  endif()
  muster_rust_obstacle(MUSTER_RUST_OBSTACLE)
endif()
if(MUSTER_RUST_OBSTACLE)
  muster_leave_out("the Rust kernels" "${MUSTER_RUST_OBSTACLE}")
endif()

# muster_skip_test(<name> <reason>): a test that reports why it cannot run here.
function(muster_skip_test name reason)
  muster_leave_out("the test ${name}" "${reason}")
  add_test(NAME ${name} COMMAND sh -c "echo \"$0\"; exit 77" "${reason}")
  set_tests_properties(${name} PROPERTIES LABELS unit SKIP_RETURN_CODE 77)
endfunction()
