# Model checking with SPIN. docs/verification.md says what the models cover and leave out.
# They also leave out:
# - barrier.pml: why a call is refused, strided teams, rail-only connections, and meets_at_once,
#   which takes the steps of arrive and wait. A coop is two threads, and one store is all data.
# - final.pml: tags, multimem, mailboxes, dead ranks, a third LSA team and a second context.
# - grid.pml: puts, clusters, notices, and the steps within the network's round.
# - transport.pml: gets, chunks, the limit on staging, the signal cache, set-up and teardown.

option(MUSTER_LARGE_MODELS "Also check the models that take minutes" OFF)

find_program(MUSTER_SPIN spin)
if(NOT MUSTER_SPIN)
  message(WARNING "The models will not be checked: install SPIN (apt-get install spin).")
  return()
endif()

# check_model(<name> <file> <settings> [<property that must fail>])
function(check_model name file settings)
  add_test(NAME model.${name}
    COMMAND ${CMAKE_COMMAND} -DSPIN=${MUSTER_SPIN} -DCOMPILER=${CMAKE_C_COMPILER}
            -DMODEL=${CMAKE_CURRENT_SOURCE_DIR}/${file} -DWORK=${CMAKE_CURRENT_BINARY_DIR}/${name}
            -DSETTINGS=${settings} -DCOUNTEREXAMPLE=${ARGN} -P ${CMAKE_CURRENT_SOURCE_DIR}/check.cmake)
  set_tests_properties(model.${name} PROPERTIES LABELS model TIMEOUT 1800)
endfunction()

check_model(lsa_2_any_order barrier.pml "RANKS=2 ROUNDS=4 ORDERS=4 TIMEOUTS=2")
check_model(lsa_3 barrier.pml "RANKS=3")
check_model(lsa_4 barrier.pml "RANKS=4 ROUNDS=2 TIMEOUTS=0")
check_model(multimem_3 barrier.pml "RANKS=3 MULTIMEM=1")
check_model(multimem_3_any_order barrier.pml "RANKS=3 MULTIMEM=1 ORDERS=4 ROUNDS=2 TIMEOUTS=0")
check_model(gin_2_any_fence barrier.pml "RANKS=2 LSA_SIZE=1 CONTEXTS=2 FENCES=1 ORDERS=4 ROUNDS=2")
check_model(gin_3_any_fence barrier.pml "RANKS=3 LSA_SIZE=1 FENCES=1 ROUNDS=2")
check_model(log_step_3 barrier.pml "RANKS=3 LSA_SIZE=1 FAN_OUT=2 FENCES=1 ROUNDS=2 TIMEOUTS=0")
check_model(log_step_4 barrier.pml "RANKS=4 LSA_SIZE=1 FAN_OUT=2 ROUNDS=2")
check_model(hierarchical_2x2 barrier.pml "RANKS=4 LSA_SIZE=2 ROUNDS=2")
check_model(hierarchical_2x2_any_fence barrier.pml "RANKS=4 LSA_SIZE=2 FENCES=1 ROUNDS=1")
check_model(compact_2_any_fence barrier.pml "RANKS=2 LSA_SIZE=1 COMPACT=1 CONTEXTS=2 FENCES=1")
check_model(compact_3_any_fence barrier.pml "RANKS=3 LSA_SIZE=1 COMPACT=1 FENCES=1 TIMEOUTS=0")
check_model(compact_2x2_any_fence barrier.pml "RANKS=4 LSA_SIZE=2 COMPACT=1 FENCES=1 ROUNDS=1")
check_model(tags_lsa_2_mixed barrier.pml "RANKS=2 TAGS=2 ODD_TAGS=2 REFUSALS=1")
check_model(tags_lsa_3 barrier.pml "RANKS=3 TAGS=1")
check_model(tags_gin_2_mixed barrier.pml "RANKS=2 LSA_SIZE=1 TAGS=2 ODD_TAGS=2")
check_model(tags_hierarchical_2x2 barrier.pml "RANKS=4 LSA_SIZE=2 TAGS=1 ODD_TAGS=2 ROUNDS=1")
check_model(final_lsa_3_check final.pml "RANKS=3 CHECKS=1 FAULTS=2")
check_model(final_lsa_3_round final.pml "RANKS=3 LAST_ROUNDS=1")
check_model(final_gets_two_rounds final.pml "LSA_SIZE=1 GETS=1 LAST_ROUNDS=2 TWO_WAY_FENCE=0 FAULTS=2")
check_model(final_hierarchical_2x2_check final.pml "RANKS=4 LSA_SIZE=2 CHECKS=1")
check_model(transport transport.pml "OPERATIONS=3 WINDOW=2")
check_model(grid_any_order grid.pml "ANY_ORDER=1")
check_model(grid_relaunch grid.pml "RELAUNCHES=1")
check_model(grid_out_of_turn grid.pml "HASTY=1 TIMEOUTS=1")
check_model(grid_baton grid.pml "LSA_SIZE=1 ROUNDS=2 TIMEOUTS=2")
check_model(grid_baton_relaunch grid.pml "LSA_SIZE=1 ROUNDS=2 RELAUNCHES=1 HASTY=1")
check_model(grid_baton_any_fence grid.pml "FENCES=1 ROUNDS=2")
check_model(grid_baton_any_order grid.pml "LSA_SIZE=1 ROUNDS=1 ANY_ORDER=1 TIMEOUTS=1 DEATHS=1")
check_model(tile_flags_both_roles tile_flags.pml "BOTH=1 LAUNCHES=4")
check_model(tile_flags_one_ahead tile_flags.pml "RANKS=3 CTAS=1 LAUNCHES=4")
check_model(tile_flags_two_ahead tile_flags.pml "RANKS=3 CTAS=1 LEAD=2")
check_model(mailbox_3 mailbox.pml "RANKS=3")
check_model(inbox_2 inbox.pml "RANKS=2")
check_model(helper_warp helper_warp.pml "WORKERS=3")
check_model(cluster_vote cluster.pml "CTAS=2 WARPS=2")

# The limit of the weaker orders. It also shows that a search can fail.
check_model(limit_relaxed_relay barrier.pml "RANKS=4 LSA_SIZE=1 FAN_OUT=2 ORDERS=4 ROUNDS=1"
            data_is_visible)

# The limit of counted tile flags: after a failed wait, a late add counts two launches later.
check_model(limit_tile_flags_stale_add tile_flags.pml "RANKS=3 CTAS=1 CARRIES_ON=1 TIMEOUTS=1"
            nobody_leaves_early)

# The limits of final timeouts: a launch with no ending, a last round that does not acquire before
# it reads the notice, and data that crosses the network.
check_model(limit_final_no_ending final.pml "RANKS=2" never_ok_and_wrong)
check_model(limit_final_one_way_fence final.pml "LAST_ROUNDS=1 TWO_WAY_FENCE=0" never_ok_and_wrong)
check_model(limit_final_gets final.pml "LSA_SIZE=1 GETS=1 LAST_ROUNDS=1 CHECKS=1" never_ok_and_wrong)

if(MUSTER_LARGE_MODELS)
  check_model(large_lsa_3_any_order barrier.pml "RANKS=3 ORDERS=4 ROUNDS=2")
  check_model(large_lsa_4 barrier.pml "RANKS=4")
  check_model(large_multimem_4 barrier.pml "RANKS=4 MULTIMEM=1 ROUNDS=2")
  check_model(large_gin_4 barrier.pml "RANKS=4 LSA_SIZE=1 ROUNDS=2")
  check_model(large_log_step_4_one_way barrier.pml "RANKS=4 LSA_SIZE=1 FAN_OUT=2 ORDERS=3 ROUNDS=1")
  check_model(large_hierarchical_one_way barrier.pml "RANKS=4 LSA_SIZE=2 ORDERS=3 ROUNDS=1")
  check_model(large_hierarchical_multimem barrier.pml "RANKS=4 LSA_SIZE=2 MULTIMEM=1")
  check_model(large_hierarchical_any_fence barrier.pml "RANKS=4 LSA_SIZE=2 FENCES=1 ROUNDS=2 TIMEOUTS=0")
  check_model(large_tags_any_order barrier.pml "RANKS=2 TAGS=2 ODD_TAGS=2 REFUSALS=1 ORDERS=4")
  check_model(large_final_hierarchical_round final.pml "RANKS=4 LSA_SIZE=2 LAST_ROUNDS=1 RESETS=0")
  check_model(large_transport transport.pml "OPERATIONS=4 WINDOW=2")
  check_model(large_grid_3_ranks grid.pml "RANKS=3 ROUNDS=2")
  check_model(large_grid_3_ctas grid.pml "CTAS=3 ROUNDS=2")
  check_model(large_grid_two_relaunches grid.pml "RELAUNCHES=2")
  check_model(large_grid_relaunch_any_order grid.pml "ROUNDS=2 RELAUNCHES=1 ANY_ORDER=1")
  check_model(large_grid_baton_any_fence grid.pml "FENCES=1 TIMEOUTS=1")
  check_model(large_tile_flags_two_ahead tile_flags.pml "RANKS=3 LEAD=2")
  check_model(large_inbox_3 inbox.pml "RANKS=3 LAUNCHES=3")
  check_model(large_cluster_vote cluster.pml "CTAS=3 WARPS=1 VOTES=4")
endif()
