# How tests are declared. Each program is one CTest test, labelled "unit" or "gpu".

find_package(GTest REQUIRED)
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

# muster_add_unit_test(<name> SOURCES ... [LIBRARIES ...]): GoogleTest on the CPU.
function(muster_add_unit_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock_main Threads::Threads
                                        muster_warnings)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES LABELS unit TIMEOUT 600)
endfunction()

# muster_add_gpu_case(<name> <command>...): the command exits with 77 where there is no GPU.
function(muster_add_gpu_case name)
  if(MUSTER_QUICK_PROGRAMS)
    add_test(NAME ${name} COMMAND sh -c "echo skipped: this build has MUSTER_QUICK_PROGRAMS && exit 77")
  else()
    add_test(NAME ${name} COMMAND ${ARGN})
  endif()
  set_tests_properties(${name} PROPERTIES LABELS gpu SKIP_RETURN_CODE 77 TIMEOUT 600 RESOURCE_LOCK gpu)
endfunction()

# muster_add_gpu_test(<name> SOURCES ... [LIBRARIES ...] [LSA_TEAM_SIZES ...]): GoogleTest over
# real NCCL, reported as skipped where there is no GPU. NCCL reads its LSA team size once, so the
# program runs once for each size; "all" (the default) means one team and no transport plugin.
function(muster_add_gpu_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES;LSA_TEAM_SIZES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} muster_gpu_test_support muster_warnings)
  if(NOT arg_LSA_TEAM_SIZES)
    set(arg_LSA_TEAM_SIZES all)
  endif()
  foreach(size IN LISTS arg_LSA_TEAM_SIZES)
    muster_add_gpu_case(${name}.teams_of_${size} ${name} --lsa-team-size=${size})
  endforeach()
endfunction()

# muster_add_launched_test(<name> <target> [LAUNCH <option>...] [ARGUMENTS ...]): an MPI program
# that checks itself, started by scripts/launch.
function(muster_add_launched_test name target)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "LAUNCH;ARGUMENTS")
  muster_add_gpu_case(${name} ${PROJECT_SOURCE_DIR}/scripts/launch ${arg_LAUNCH}
                      $<TARGET_FILE:${target}> ${arg_ARGUMENTS})
endfunction()
