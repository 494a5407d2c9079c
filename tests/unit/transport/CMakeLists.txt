muster_add_unit_test(transport_core_test
  SOURCES device_test.cpp input_test.cpp link_test.cpp
  LIBRARIES muster_transport_core)

muster_add_unit_test(transport_test
  SOURCES fault_test.cpp life_test.cpp setup_test.cpp transfer_test.cpp
  LIBRARIES muster_transport_client muster_transport_core)

add_test(NAME transport_demo COMMAND muster_transport_demo)
set_tests_properties(transport_demo PROPERTIES LABELS unit)

# Open MPI's own leaks and threads would drown a sanitizer's reports.
if(TARGET MPI::MPI_CXX AND NOT MUSTER_SANITIZE)
  add_executable(transport_mpi_test mpi_test.cpp)
  target_link_libraries(transport_mpi_test
    PRIVATE muster_transport_client MPI::MPI_CXX GTest::gmock muster_warnings)
  foreach(first mpi plugin)
    add_test(NAME transport_mpi_test.${first}_first
             COMMAND ${MPIEXEC_EXECUTABLE} -n 2 $<TARGET_FILE:transport_mpi_test> ${first})
    set_property(TEST transport_mpi_test.${first}_first PROPERTY ENVIRONMENT
      OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
      OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_btl=self,vader OMPI_MCA_mpi_yield_when_idle=1
      OMPI_MCA_pml=ucx OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any UCX_TLS=self,sm
      NCCL_SOCKET_IFNAME=lo)
    set_tests_properties(transport_mpi_test.${first}_first PROPERTIES LABELS unit TIMEOUT 300)
  endforeach()
endif()

# libFuzzer comes with clang, whichever compiler builds the rest.
find_program(MUSTER_FUZZ_COMPILER NAMES clang++-19 clang++)
if(MUSTER_FUZZ_COMPILER AND NOT MUSTER_SANITIZE)
  set(plugin ${PROJECT_SOURCE_DIR}/plugin/transport)
  set(fuzzer ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/transport_fuzzer)
  set(sources ${CMAKE_CURRENT_SOURCE_DIR}/message_fuzzer.cpp)
  foreach(part inbox link message outbox regions)
    list(APPEND sources ${plugin}/core/${part}.cpp)
  endforeach()
  add_custom_command(OUTPUT ${fuzzer}
    COMMAND ${MUSTER_FUZZ_COMPILER} -std=c++20 -O1 -g1 -fsanitize=fuzzer,address,undefined
            -fno-sanitize-recover=all -I${plugin} ${sources} -o ${fuzzer}
    DEPENDS ${sources} muster_transport_core VERBATIM)
  add_custom_target(muster_transport_fuzzer ALL DEPENDS ${fuzzer})
  add_test(NAME transport_fuzzer COMMAND ${fuzzer} -seed=1 -runs=50000 -verbosity=0)
  set_tests_properties(transport_fuzzer PROPERTIES LABELS unit TIMEOUT 600)
endif()
