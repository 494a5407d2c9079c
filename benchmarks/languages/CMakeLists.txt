if(NOT MUSTER_HAVE_PYTHON)
  message(STATUS "Leaving out the benchmark of languages: run scripts/setup-languages")
  return()
endif()

set(cute)
if(MUSTER_HAVE_CUTE)
  set(cute --cute)
endif()
file(GLOB_RECURSE scripts *.py ${PROJECT_SOURCE_DIR}/wrappers/python/muster/*.py)
add_custom_command(OUTPUT cubins.cpp
  DEPENDS ${scripts} muster_device muster_lto ${PROJECT_BINARY_DIR}/lib/libmuster_device.bc
          ${PROJECT_BINARY_DIR}/lib/libmuster_device_lto.fatbin
  COMMAND ${MUSTER_RUN_PYTHON} ${MUSTER_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/compile_kernels.py
          --architectures ${MUSTER_CUBIN_ARCHITECTURES} --output cubins.cpp ${cute}
  COMMENT "Compiling the benchmark's Python kernels" VERBATIM)

add_executable(bench_languages main.cu cubins.cpp)
target_include_directories(bench_languages PRIVATE .)
target_link_libraries(bench_languages PRIVATE muster::muster muster_benchmark_support)
if(MUSTER_HAVE_CUTE)
  target_compile_definitions(bench_languages PRIVATE HAVE_CUTE)
endif()

if(NOT MUSTER_RUST_OBSTACLE)
  muster_add_rust_kernel(bench_rust_kernel MANIFEST rust_kernel/Cargo.toml)
  target_link_libraries(bench_languages PRIVATE bench_rust_kernel)
  target_compile_definitions(bench_languages PRIVATE HAVE_RUST)
endif()
