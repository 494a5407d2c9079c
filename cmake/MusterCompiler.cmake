# Language levels, output folders, warnings and sanitizers for Muster's own targets.

option(MUSTER_WERROR "Treat warnings as errors" OFF)
option(MUSTER_QUICK_PROGRAMS "Compile the examples quickly, and GPU tests and benchmarks only on request" OFF)
set(MUSTER_SANITIZE "" CACHE STRING "Sanitizers for host code: 'address,undefined' or 'thread'")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
if(CMAKE_VERSION VERSION_LESS 3.25.2)  # which first knows nvcc's flag
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_library(muster_warnings INTERFACE)
target_compile_options(muster_warnings INTERFACE
  "$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wshadow>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra>"
  # Designated initializers leave fields out on purpose.
  "$<$<COMPILE_LANGUAGE:C,CXX>:-Wno-missing-field-initializers>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wno-missing-field-initializers>")
if(MUSTER_WERROR)
  target_compile_options(muster_warnings INTERFACE
    "$<$<COMPILE_LANGUAGE:C,CXX>:-Werror>"
    "$<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>")
endif()

# Tests run GIN through the transport plugin, so their kernels may leave out the backends that are
# slow to compile. The library and the benchmarks compile them all.
set(MUSTER_PROXY_ONLY -DNCCL_GIN_GDAKI_ENABLE=0 -DNCCL_GIN_GPI_ENABLE=0 -DNCCL_GIN_EFA_GDA_ENABLE=0)

set(MUSTER_QUICK_NVCC)
if(MUSTER_QUICK_PROGRAMS AND CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  set(MUSTER_QUICK_NVCC -Ofc=max)
endif()

# muster_add_gpu_programs(<folder> [ALWAYS]): add_subdirectory, for programs that only a GPU can run.
# Where there is none, as in CI, scripts/lint finds their errors in a quarter of the time.
function(muster_add_gpu_programs folder)
  set(left_out)
  if(MUSTER_QUICK_PROGRAMS)
    if(NOT "ALWAYS" IN_LIST ARGN)
      set(left_out EXCLUDE_FROM_ALL)
    endif()
    string(APPEND CMAKE_CXX_FLAGS_RELEASE " -O0")
    list(JOIN MUSTER_PROXY_ONLY " " backends)
    set(CMAKE_CUDA_FLAGS_RELEASE "-O0 -DNDEBUG ${backends} ${MUSTER_QUICK_NVCC}")
    set(MUSTER_QUICK_KERNELS ON)
  endif()
  add_subdirectory(${folder} ${left_out})
endfunction()

# muster_join_sources(<output> <source>...): one translation unit that includes them all.
function(muster_join_sources output)
  set(lines)
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source)
    string(APPEND lines "#include \"${source}\"\n")
  endforeach()
  file(CONFIGURE OUTPUT ${output} CONTENT "${lines}")
endfunction()

if(MUSTER_SANITIZE)
  string(REPLACE " " "" _sanitizers "${MUSTER_SANITIZE}")
  string(TOLOWER "${_sanitizers}" _sanitizers)
  string(REPLACE "," "$<COMMA>" _sanitizers "${_sanitizers}")
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:C,CXX>:-fsanitize=${_sanitizers};-fno-sanitize-recover=all;-g1>")
  add_link_options("$<HOST_LINK:-fsanitize=${_sanitizers}>")
endif()
