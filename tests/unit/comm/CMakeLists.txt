muster_add_unit_test(comm_test SOURCES plan_test.cpp roll_call_test.cpp api_test.cpp
                     growing_test.cpp ledger_test.cpp report_test.cpp statistics_file_test.cpp c99.c
                     LIBRARIES muster_comm_logic muster::muster)
set_target_properties(comm_test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF ENABLE_EXPORTS ON)

muster_add_unit_test(all_reduce_call_test SOURCES call_test.cpp LIBRARIES muster_collectives_logic)

muster_add_unit_test(backend_test SOURCES backend_test.cpp weak_backend_test.cpp
                     LIBRARIES muster_comm_logic muster_seam)
