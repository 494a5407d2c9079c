/* A CTA's workers and their helper. Models helper_warp.cuh, with either cue.
 *
 * Checked: the helper begins a round only after every worker has arrived, and releases their data;
 * no worker leaves before that round has ended, and each gets its status and what it acquired;
 * nobody waits for ever. The round itself is one step, with any status. */

#ifndef WORKERS
#define WORKERS 3
#endif
#ifndef ROUNDS
#define ROUNDS 3
#endif

#include "hardware.pml"

#define PARTY (WORKERS + 1)
#define STATUS_BITS 2
#define next_bit (1 << (STATUS_BITS - item))

Hardware named[2], mbarrier;
#define cue_barrier named[0]
#define reply_barrier named[1]

mtype = { NAMED_BARRIER, MBARRIER, A_WORKER, A_PEER };
mtype cue;

/* What the properties need to know. */
byte arrivals[ROUNDS], outcomes[ROUNDS], served;
mtype writer;
byte witness_round;
hidden byte nobody_leaves_early, data_is_visible, all_get_the_status;

#define must_know(source) (writer == source && witness_round <= round)

inline maybe_write_witness(source) {
  if
  :: true
  :: writer == 0 -> writer = source; witness_round = round; knows = 1
  fi
}

/* One vote if the round went well. Otherwise greatest() follows, a vote for each bit. */
inline end_round(is_helper) {
  hardware_sync(reply_barrier, PARTY, (is_helper && status == 0), true);
  if
  :: reply_barrier.result
  :: else ->
    for (item : 1 .. STATUS_BITS) {
      hardware_sync(reply_barrier, PARTY, (status >= (greatest | next_bit)), true);
      greatest = greatest | reply_barrier.result * next_bit
    }
  fi;
  status = greatest;
  greatest = 0;
  item = 0
}

active proctype helper() {
  WARP;
  byte round, status, greatest, item;

  if
  :: cue = NAMED_BARRIER
  :: cue = MBARRIER
  fi;
  do
  :: atomic {
      round < ROUNDS && status == 0 ->
      if
      :: cue == NAMED_BARRIER -> hardware_sync(cue_barrier, PARTY, false, true)
      :: cue == MBARRIER ->
        phase = round % 2;
        if
        :: hardware_wait(mbarrier)
        :: mbarrier.parity == phase -> status = 1  /* a timeout or an abort */
        fi
      fi
    }
    atomic {
      if
      :: status == 0 ->
        nobody_leaves_early = arrivals[round] == WORKERS;
        data_is_visible = !must_know(A_WORKER) || knows;
        assert(nobody_leaves_early);
        assert(data_is_visible);
        maybe_write_witness(A_PEER);
        select (status : 0 .. 3)
      :: else
      fi;
      outcomes[round] = status;
      served++
    }
    atomic { end_round(true); round++ }
  :: else -> break
  od
}

active [WORKERS] proctype worker() {
  WARP;
  byte round, status, greatest, item;

  cue != 0;
  do
  :: atomic {
      round < ROUNDS && status == 0 ->
      maybe_write_witness(A_WORKER);
      arrivals[round]++;
      if
      :: cue == NAMED_BARRIER -> hardware_arrive(cue_barrier, PARTY, false, true)
      :: cue == MBARRIER -> hardware_arrive(mbarrier, WORKERS, false, true)
      fi
    }
    atomic {
      end_round(false);
      nobody_leaves_early = served > round;
      all_get_the_status = status == outcomes[round];
      data_is_visible = !must_know(A_PEER) || knows;
      assert(nobody_leaves_early);
      assert(all_get_the_status);
      assert(data_is_visible);
      round++
    }
  :: else -> break
  od
}
