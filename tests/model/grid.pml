/* The CTAs of each rank's kernels, going through rounds of one grid barrier. Models
 * detail/grid_protocol.hpp and grid_session.hpp.
 *
 * Checked: nobody leaves early, data is visible, no CTA waits for ever, a CTA is counted once in a
 * round, and only a call out of turn is refused.
 *
 * A launch has any grid, and arrives at any number of rounds, none included. Each CTA may leave out
 * the wait after the launch's last arrival: that is then for the next kernel. */

#ifndef RANKS
#define RANKS 2
#endif
#ifndef LSA_SIZE
#define LSA_SIZE RANKS
#endif
#ifndef CTAS
#define CTAS 2  /* the most in a grid, up to 3 */
#endif
#ifndef ROUNDS
#define ROUNDS 3
#endif
#ifndef RELAUNCHES
#define RELAUNCHES 0  /* how many kernels, of all ranks, are followed by another */
#endif
#ifndef ANY_ORDER
#define ANY_ORDER 0
#endif
#ifndef FENCES
#define FENCES 0  /* 1: any round may have a fence, and so need the network */
#endif
#ifndef TIMEOUTS
#define TIMEOUTS 0
#endif
#ifndef HASTY
#define HASTY 0  /* how often a CTA may arrive again with no wait in between */
#endif
#ifndef DEATHS
#define DEATHS 0
#endif

#define HAS_GIN (LSA_SIZE < RANKS || FENCES)
#define needs_network(fenced) (LSA_SIZE < RANKS || (fenced))

#include "memory.pml"
#include "spin.pml"
#include "launch.pml"

/* Both the counts of wholes and the rounds' numbers wrap during the search. */
#define FIRST_WHOLES 255
#define number_of(round) plus(2 * FIRST_WHOLES, round)

typedef Tally {
  byte value = FIRST_WHOLES;
  unsigned part : 3;
  bit carries;
  unsigned plain_firsts : 2;  /* in flight: the shares of CTA 0, and of the others */
  unsigned carrying_firsts : 2;
  unsigned plain_ones : 3;
  unsigned carrying_ones : 3
}

Tally tallies[RANKS * LSA_SIZE * 2];
#define tally(owner, source, number) tallies[((owner) * LSA_SIZE + (source) % LSA_SIZE) * 2 + (number) % 2]
#define whole_number plus(tally(rank, rank, 0).value, tally(rank, rank, 1).value)
#define member(i) (rank - rank % LSA_SIZE + (i))
byte tickets[RANKS * CTAS] = number_of(0);

/* The program, and what the properties need to know. Rounds count from 1. */
byte first_round[RANKS], last_round[RANKS];  /* a kernel arrives at those after its first */
bit goes_on[RANKS];                          /* whether another follows it */
byte relaunches_left = RELAUNCHES, hasty_left = HASTY;
byte absent[ROUNDS + 1] = RANKS;  /* CTAs; a rank counts as one until it launches their kernel */
bit written, promised[ROUNDS + 1];
mtype = { NONE, FENCED };
mtype fences[ROUNDS + 1];
hidden byte nobody_leaves_early, data_is_visible, counts_in_its_round, refused_only_out_of_turn;

#define in_flight(t, source) \
  ((t.plain_firsts + t.carrying_firsts) * first_share(grid[source]) + t.plain_ones + t.carrying_ones)

#define LANDS(t, kind, amount, carrying, when) \
  :: d_step { t.kind > 0 && (when) -> t.kind--; add_to(t, amount, carrying) }

#define SHARES_LAND(t, source, when) \
  LANDS(t, plain_firsts, first_share(grid[source]), 0, when) \
  LANDS(t, carrying_firsts, first_share(grid[source]), 1, when) \
  LANDS(t, plain_ones, 1, 0, when) \
  LANDS(t, carrying_ones, 1, 1, when)

inline add_to(t, amount, chain) {
  t.carries = t.carries | (chain);
  t.value = plus(t.value, (t.part + amount) / WHOLE);
  t.part = (t.part + amount) % WHOLE
}

inline land_all(t) {
  add_to(t, in_flight(t, rank), t.carrying_firsts + t.carrying_ones > 0);
  t.plain_firsts = 0;
  t.carrying_firsts = 0;
  t.plain_ones = 0;
  t.carrying_ones = 0
}

inline post_share(t) {
  if
  :: place == 0 && !released -> t.plain_firsts++
  :: place == 0 && released -> t.carrying_firsts++
  :: place != 0 && !released -> t.plain_ones++
  :: place != 0 && released -> t.carrying_ones++
  fi
}

/* GridState. The calling CTA's last round may become whole just before it looks. */
#define is_in_next (tickets[_pid] == plus(whole_number, 1))
#define own_last tally(rank, rank, tickets[_pid])

inline load_state() {
  if
  :: true
  :: own_last.part + in_flight(own_last, rank) >= WHOLE -> d_step { land_all(own_last) }
  fi
}

#if HAS_GIN
#include "baton.pml"
#else
#define network_is_done true
#endif

inline launch() {
  start_grid();
  first_round[rank] = last_round[rank];
  if
  :: last_round[rank] = ROUNDS
  :: relaunches_left > 0 ->
    relaunches_left--;
    goes_on[rank] = 1;
    select (item : first_round[rank] .. ROUNDS);
    last_round[rank] = item
  fi;
  for (item : first_round[rank] + 1 .. last_round[rank]) { absent[item] = absent[item] + grid[rank] - 1 }
  item = 0
}

/* A kernel ends only once its adds have landed. */
inline end_kernel() {
  d_step {
    for (item : 0 .. 2 * LSA_SIZE - 1) { land_all(tally(member(item / 2), rank, item)) }
    item = 0;
    goes_on[rank] = 0
  }
}

inline choose_order(wanted) {
  if
  :: wanted = 1
  :: ANY_ORDER -> wanted = 0
  fi
}

inline send() {
  round++;
  number = plus(whole_number, 1);
  counts_in_its_round = number == number_of(round);
  assert(counts_in_its_round);
  if
  :: true
  :: rank == 0 && !written -> written = 1; data_thread_knows = 1
  fi;
  if
  :: fences[round] != 0
  :: fences[round] == 0 -> fences[round] = NONE
  :: fences[round] == 0 && FENCES -> fences[round] = FENCED
  fi;
  choose_order(ordered);
  d_step {
    absent[round]--;
    promised[round] = promised[round] | (ordered & data_thread_knows);
    coop_sync();
    fence_release(ordered || fences[round] == FENCED);
    for (item : 0 .. LSA_SIZE - 1) { post_share(tally(member(item), rank, number)) }
    tickets[_pid] = number;
#if HAS_GIN
    fence_of(number) = fences[round] == FENCED;
#endif
    item = 0;
    number = 0;
    ordered = 0;
    in_turn = 0;
    waited = 0
  }
}

inline arrive() {
  load_state();
  if
  :: !is_in_next && network_is_done -> send()
  :: else -> refused_only_out_of_turn = !in_turn; assert(refused_only_out_of_turn)
  fi
}

/* Shares land only where that ends a wait: nobody can tell the difference. */
#define polled_tally tally(rank, member(item), number)
#define ends_the_wait (!reached(polled_tally.value, wholes) && \
                       polled_tally.part + in_flight(polled_tally, member(item)) >= WHOLE)

inline wait_for_tallies() {
  load_state();
  number = plus(whole_number, is_in_next);
  wholes = plus(tally(rank, rank, number).value, is_in_next);
  do
  :: item < LSA_SIZE ->
    do
    SHARES_LAND(polled_tally, member(item), ends_the_wait)
    POLL(polled_tally, wholes)
    od
  :: else -> break
  od;
  wholes = 0;
  choose_order(ordered);
  end_step(ordered)
}

inline leave() {
  nobody_leaves_early = absent[round] == 0;
  data_is_visible = !(promised[round] && ordered) || data_thread_knows;
  assert(nobody_leaves_early);
  assert(data_is_visible);
  number = 0;
  ordered = 0;
  in_turn = 1;
  waited = 1
}

active [RANKS * CTAS] proctype cta() {
  THREADS;
  bit ordered;  /* whether the call releases, or acquires */
  bit in_turn, waited;
  byte round, item, number, wholes;
#if HAS_GIN
  byte seen_number;
  bit seen_failed;
#endif

  atomic {
    if
    :: place == 0 -> launch()
    :: else
    fi
  }

end_idle:
  atomic {
    running[_pid] ->
    enter_cta();
    round = first_round[rank];
    in_turn = round == 0 || !HAS_GIN  /* with the network, no round may go without a wait */
  }

resume:
  do
  :: atomic { round < last_round[rank] && in_turn -> arrive() }
  :: atomic { round < last_round[rank] && !in_turn && hasty_left > 0 -> hasty_left--; arrive() }
  :: atomic { round < last_round[rank] && DEATHS && !abort_flag -> abort_flag = 1; goto gone }
  :: atomic {
      /* A wait that is repeated after it succeeded is paid for as a timeout. */
      if
      :: !waited && round > 0
      :: waited && timeouts_left > 0 -> timeouts_left--
      fi;
      wait_for_tallies();
#if HAS_GIN
    }
    cross();
    atomic {
#endif
      leave()
    }
  :: atomic {
      round == last_round[rank] && (waited || goes_on[rank]) ->
      exit_cta();
      round = 0;
      in_turn = 0;
      waited = 0;
      if
      :: kernel_has_ended && goes_on[rank] -> end_kernel(); launch()
      :: else
      fi;
      goto end_idle
    }
  od;

timed_out:
  atomic {
    item = 0;
    number = 0;
    wholes = 0;
    polled = 0;
    ordered = 0;
    waited = 0;
    goto resume
  }

gone:
  skip
}
