/* Launches that raise and wait for one tile flag. Models detail/tile_flag_protocol.hpp.
 *
 * Checked: all CTAs of a launch find its epoch, no wait is ok before this launch's producers have
 * raised the flag, their data is visible, nobody waits for ever, and a wait is a mismatch only where
 * a producer is two launches ahead.
 *
 * The last rank consumes and the others produce. With BOTH, two ranks do both for each other, and
 * nothing else keeps them in step. A launch sets the flag, counts in it, or leaves it unused. */

#ifndef RANKS
#define RANKS 2  /* up to 3 */
#endif
#ifndef CTAS
#define CTAS 2  /* the most in a grid, up to 2 */
#endif
#ifndef LAUNCHES
#define LAUNCHES 3
#endif
#ifndef BOTH
#define BOTH 0
#endif
#ifndef LEAD
#define LEAD 1  /* by how many launches a producer may be ahead of the consumer */
#endif
#ifndef TIMEOUTS
#define TIMEOUTS 0
#endif
#ifndef CARRIES_ON
#define CARRIES_ON 0  /* 1: more launches follow one whose wait failed */
#endif

#include "memory.pml"
#include "spin.pml"
#include "launch.pml"

#define produces (BOTH || rank < RANKS - 1)
#define consumes (BOTH || rank == RANKS - 1)
#define target (BOTH -> 1 - rank : RANKS - 1)
#define PRODUCERS (RANKS - 1)
#define TILES 2  /* that a producer counts, shared among its CTAs */

/* A word is an epoch above a count. */
#define MAX_COUNT 7
#define word_of(count) (epoch * (MAX_COUNT + 1) + (count))
#define epoch_in(word) ((word) / (MAX_COUNT + 1))

typedef Flag { byte value; bit carries }
Flag flags[RANKS * 2];
#define flag_on(owner) flags[(owner) * 2 + epoch % 2]

/* A rank keeps one role, so one tally stands for its two. */
byte tallies[RANKS];

/* The program, and what the properties need to know. Launches count from 1. */
mtype = { UNUSED, SET, COUNTED };
mtype uses[LAUNCHES + 1];
byte launches[RANKS], ended[RANKS];
byte tiles_raised[RANKS * (LAUNCHES + 1)];
byte witness_launch;
hidden byte finds_its_epoch, nobody_leaves_early, data_is_visible, mismatch_only_two_ahead;

#define use uses[launches[rank]]
#define raised_on(owner) tiles_raised[(owner) * (LAUNCHES + 1) + launches[rank]]
#define raises (produces && (use == COUNTED || (use == SET && place == 0 && (BOTH || rank == 0))))
#define amount (use == COUNTED -> TILES / grid[rank] : 0)
#define least (use == COUNTED -> TILES * PRODUCERS : 1)
#define may_launch (BOTH || consumes || launches[rank] - ended[RANKS - 1] <= LEAD)

inline launch() {
  launches[rank]++;
  if
  :: use != 0
  :: use == 0 -> use = SET
  :: use == 0 -> use = COUNTED
  :: use == 0 && !BOTH -> use = UNUSED
  fi;
  start_grid()
}

inline open() {
  enter_cta();
  epoch = tallies[rank] / WHOLE + 1;
  finds_its_epoch = epoch == launches[rank];
  assert(finds_its_epoch);
  tallies[rank] = tallies[rank] + share
}

inline raise() {
  if
  :: true
  :: rank == 0 && witness_launch == 0 -> witness_launch = launches[rank]; data_thread_knows = 1
  fi;
  raised_on(target) = raised_on(target) + (use == SET -> 1 : amount);
  coop_sync();
  fence_release(true);
  max_in_flight = 1;
  add_in_flight = amount != 0
}

/* One thread's operations on one word land in order, at any time before its kernel ends. */
#define floor word_of((use == SET -> MAX_COUNT : 0))
#define RAISES_LAND \
  :: d_step { max_in_flight -> max_in_flight = 0; \
              flag_on(target).value = (flag_on(target).value < floor -> floor : flag_on(target).value); \
              flag_on(target).carries = flag_on(target).carries | released } \
  :: d_step { add_in_flight && !max_in_flight -> add_in_flight = 0; \
              flag_on(target).value = flag_on(target).value + amount; \
              flag_on(target).carries = flag_on(target).carries | released }

#define has_come (flag_on(rank).value >= word_of(least))

inline end_wait() {
  polled = flag_on(rank).carries;
  end_step(true);
  if
  :: epoch_in(flag_on(rank).value) != epoch ->
    mismatch_only_two_ahead = LEAD > 1 && (launches[0] >= epoch + 2 || launches[PRODUCERS - 1] >= epoch + 2);
    assert(mismatch_only_two_ahead);
    abort_flag = !CARRIES_ON
  :: else ->
    nobody_leaves_early = raised_on(rank) == least;
    data_is_visible = rank == 0 || witness_launch != launches[rank] || data_thread_knows;
    assert(nobody_leaves_early);
    assert(data_is_visible)
  fi
}

active [RANKS * CTAS] proctype cta() {
  THREADS;
  bit max_in_flight, add_in_flight, waits;
  byte epoch, item;

end_idle:
  do
  :: atomic {
      place == 0 && kernel_has_ended && launches[rank] < LAUNCHES && may_launch && !abort_flag ->
      launch()
    }
  :: atomic {
      running[_pid] ->
      open();
      if
      :: raises -> raise()
      :: else
      fi;
      waits = consumes && use != UNUSED
    }
    do
    RAISES_LAND
    :: atomic { waits && has_come -> end_wait(); waits = 0 }
    :: atomic { waits && !has_come && abort_flag -> waits = 0 }
    /* A wait changes nothing, so one that times out and is repeated needs no step here. */
    :: atomic { waits && !has_come && CARRIES_ON && timeouts_left > 0 -> timeouts_left--; waits = 0 }
    :: atomic {
        !waits && !max_in_flight && !add_in_flight ->
        epoch = 0;
        exit_cta();
        ended[rank] = ended[rank] + kernel_has_ended;
        break
      }
    od
  od
}
