muster_add_unit_test(muster_all_reduce_test SOURCES plan_test.cpp planner_test.cpp
                     LIBRARIES muster_all_reduce_plan muster_collectives_logic)
