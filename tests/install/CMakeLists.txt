# Never built here. It gives editors and scripts/lint the file's flags.
add_library(install_consumer OBJECT EXCLUDE_FROM_ALL consumer/main.c consumer/reducer.c
                                    consumer/reduce.cpp)
target_link_libraries(install_consumer PRIVATE muster::collectives)

# test_from_git.py rebuilds the library twice, so it is not among these.
find_package(Python3 COMPONENTS Interpreter)
if(NOT Python3_FOUND OR NOT MUSTER_INSTALL OR NOT MUSTER_BUILD_BITCODE OR MUSTER_SANITIZE)
  muster_skip_test(install "needs Python, the install rules, the bitcode and no sanitizer")
  return()
endif()

cmake_path(GET NCCL_INCLUDE_DIR PARENT_PATH nccl_root)
set(rust)
if(NOT MUSTER_RUST_OBSTACLE)
  set(rust "-DMUSTER_CARGO=${MUSTER_CARGO}|-DMUSTER_RUSTC=${MUSTER_RUSTC}|-DMUSTER_RUST_SYSROOT=${MUSTER_RUST_SYSROOT}")
endif()
add_test(NAME install COMMAND Python3::Interpreter -m unittest -v test_install test_nccl_license
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(install PROPERTIES LABELS unit TIMEOUT 900 ENVIRONMENT
  "MUSTER_BUILD=${PROJECT_BINARY_DIR};NCCL_ROOT=${nccl_root};NCCL_LICENSE=${NCCL_LICENSE};MUSTER_RUST_OPTIONS=${rust}")
