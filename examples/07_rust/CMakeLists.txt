if(MUSTER_RUST_OBSTACLE)
  message(STATUS "Leaving out the Rust example: ${MUSTER_RUST_OBSTACLE}")
  return()
endif()

muster_add_rust_kernel(rust_all_reduce MANIFEST kernel/Cargo.toml)
muster_add_example(example_rust main.cpp)
target_link_libraries(example_rust PRIVATE rust_all_reduce)
