if(MUSTER_RUST_OBSTACLE)
  muster_skip_test(rust "${MUSTER_RUST_OBSTACLE}")
  return()
endif()

set(crate --manifest-path ${PROJECT_SOURCE_DIR}/wrappers/rust/Cargo.toml)
set(output --target-dir ${CMAKE_CURRENT_BINARY_DIR}/crate)
add_test(NAME rust.unit COMMAND ${MUSTER_CARGO} test ${crate} ${output})
add_test(NAME rust.clippy COMMAND ${MUSTER_CARGO} clippy ${crate} ${output} -- -D warnings)
set_tests_properties(rust.unit rust.clippy PROPERTIES LABELS unit
                     SKIP_REGULAR_EXPRESSION "is not installed for the toolchain;no such command")

muster_add_rust_kernel(rust_test_kernels MANIFEST kernel/Cargo.toml)
muster_add_gpu_test(test_rust SOURCES test_rust.cpp LIBRARIES muster::muster rust_test_kernels
                    LSA_TEAM_SIZES all 2)
if(MUSTER_BUILD_TRANSPORT)
  add_dependencies(test_rust muster_transport)
endif()

# A wrong declaration would leave a call behind.
add_test(NAME rust.inlined COMMAND sh -c
  "grep -q 'entry network' rust_test_kernels.*.ptx && ! grep '\\.func.* muster_' rust_test_kernels.*.ptx")
set_tests_properties(rust.inlined PROPERTIES LABELS unit)
