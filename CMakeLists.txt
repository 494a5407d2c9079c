cmake_minimum_required(VERSION 3.25)

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90-real 100)
endif()
project(muster VERSION 0.1.0 DESCRIPTION "Barriers for GPU kernels on NCCL's device API"
        LANGUAGES C CXX CUDA)

option(MUSTER_BUILD_BITCODE "Build the LLVM bitcode libraries (needs clang)" ON)
option(MUSTER_BUILD_TRANSPORT "Build the transport plugin (needs UCX)" ON)
option(MUSTER_BUILD_EXAMPLES "Build the examples (needs MPI)" ${PROJECT_IS_TOP_LEVEL})
option(MUSTER_BUILD_BENCHMARKS "Build the benchmarks (needs MPI)" ${PROJECT_IS_TOP_LEVEL})
option(MUSTER_BUILD_TESTS "Build the tests (needs GoogleTest)" ${PROJECT_IS_TOP_LEVEL})

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(MusterCompiler)

find_package(CUDAToolkit 12.8 REQUIRED)
find_package(NCCL 2.30.7 REQUIRED)
find_package(Threads REQUIRED)
if(MUSTER_BUILD_EXAMPLES OR MUSTER_BUILD_BENCHMARKS)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI REQUIRED COMPONENTS CXX)
endif()
if(MUSTER_BUILD_BITCODE)
  include(MusterBitcode)
  include(MusterKernel)
endif()
if(MUSTER_BUILD_TESTS)
  enable_testing()
  include(MusterTesting)
endif()

foreach(folder include plugin/comm wrappers/c wrappers/nccl plugin/transport benchmarks/support tests/gpu/support tests/gpu/barriers tests/gpu/comm tests/unit/comm examples examples/04_all_reduce benchmarks/barriers benchmarks/transport
               tests/unit/transport tests/gpu/transport
               tests/unit tests/model tests/codegen/ordering
               tests/codegen/nccl_compat tests/gpu/nccl_compat
               tests/unit/all_reduce tests/gpu/all_reduce tests/codegen/all_reduce benchmarks/all_reduce)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
