# The barrier protocols on CPU threads. The seam supplies what the GPU supplies in PTX and NCCL.

function(add_seam name)
  add_library(${name} STATIC seam/cluster.cpp seam/fabric.cpp)
  target_include_directories(${name} PUBLIC . ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${name} PUBLIC Threads::Threads PRIVATE muster_warnings)
  target_compile_options(${name} PUBLIC -O1)  # these programs compile for longer than they run
endfunction()

add_seam(muster_seam)
add_executable(muster_cpu_demo cpu_demo.cpp)
target_link_libraries(muster_cpu_demo PRIVATE muster_seam muster_warnings)

if(NOT MUSTER_BUILD_TESTS)
  return()
endif()

add_test(NAME muster_cpu_demo COMMAND muster_cpu_demo)
set_tests_properties(muster_cpu_demo PROPERTIES LABELS unit)

# Only ThreadSanitizer sees a missing fence, so it is on unless another sanitizer was chosen.
set(seam muster_seam)
if(NOT MUSTER_SANITIZE)
  set(seam muster_seam_tsan)
  add_seam(${seam})
  target_compile_options(${seam} PUBLIC -fsanitize=thread -g1)
  target_link_options(${seam} PUBLIC -fsanitize=thread)
  set_target_properties(${seam} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()

muster_add_unit_test(muster_protocol_test
  SOURCES rounds_test.cpp faults_test.cpp fences_test.cpp failures_test.cpp tags_test.cpp LIBRARIES ${seam})
muster_add_unit_test(muster_grid_test SOURCES grid_test.cpp LIBRARIES ${seam})
muster_add_unit_test(muster_flags_test SOURCES tile_flags_test.cpp mailbox_test.cpp LIBRARIES ${seam})
muster_add_unit_test(muster_statistics_test SOURCES statistics_test.cpp
                     LIBRARIES muster_seam muster_comm_logic)
set(race_tests muster_protocol_test muster_grid_test muster_flags_test)
set_tests_properties(${race_tests} PROPERTIES ENVIRONMENT TSAN_OPTIONS=halt_on_error=1)

# These check values alone, and run on one thread or on thousands.
muster_add_unit_test(muster_scale_test
  SOURCES messages_test.cpp many_threads_test.cpp large_jobs_test.cpp
  LIBRARIES muster_seam muster_comm_logic)

# ThreadSanitizer before LLVM 18 cannot start where the kernel randomises 32 address bits.
execute_process(COMMAND setarch -R true RESULT_VARIABLE setarch_failed OUTPUT_QUIET ERROR_QUIET)
if(NOT setarch_failed)
  set_target_properties(${race_tests} muster_scale_test
    PROPERTIES CROSSCOMPILING_EMULATOR "setarch;-R")
endif()

# Running the mutants takes minutes. This keeps their patterns in step with the source.
add_test(NAME mutants_apply COMMAND ${PROJECT_SOURCE_DIR}/scripts/mutants --check)
set_tests_properties(mutants_apply PROPERTIES LABELS unit)
