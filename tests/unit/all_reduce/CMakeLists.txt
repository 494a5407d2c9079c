muster_add_unit_test(muster_all_reduce_test SOURCES plan_test.cpp mailbox_test.cpp
                     LIBRARIES muster_all_reduce_plan)
