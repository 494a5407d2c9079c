/* The warps of a cluster, voting. Models Cluster and Ballot<Cluster> in coop.cuh.
 *
 * Checked: every warp counts exactly this vote's votes, in a word that starts with any value and is
 * never cleared; all see what any warp wrote before the vote opened, and what a warp that votes true
 * had learnt by then; nobody waits for ever. */

#ifndef CTAS
#define CTAS 2
#endif
#ifndef WARPS
#define WARPS 2  /* in each CTA */
#endif
#ifndef VOTES
#define VOTES 2
#endif

#include "memory.pml"
#include "hardware.pml"

#define cta (_pid / WARPS)
#define ALL (CTAS * WARPS)

Hardware cta_barriers[CTAS], cluster_barrier;

/* Each CTA's word starts at another value, close to wrapping. */
byte gains[CTAS];
#define own_word plus(FIRST_EPOCH + cta, gains[cta])
bit in_flight[ALL * CTAS];
#define add_of(voter, owner) in_flight[(voter) * CTAS + (owner)]

/* What the properties need to know. The witness is due after so many halves of a vote. */
byte cast[VOTES], ayes[VOTES];
byte due;
hidden byte nobody_leaves_early, data_is_visible, counts_this_vote;

inline maybe_write_witness(half) {
  if
  :: true
  :: due == 0 -> due = half; knows = 1
  fi
}

inline expect_witness(half) {
  data_is_visible = due == 0 || due > half || knows;
  assert(data_is_visible)
}

/* Only a word's readers can tell when an add lands, so any may land just before a load. */
inline load_word(value) {
  for (item : 0 .. ALL - 1) {
    if
    :: true
    :: add_of(item, cta) -> add_of(item, cta) = 0; gains[cta]++
    fi
  }
  item = 0;
  value = own_word
}

/* A warp's release waits for its own adds. */
inline cluster_sync(release) {
  for (item : 0 .. CTAS - 1) {
    gains[item] = gains[item] + ((release) && add_of(_pid, item));
    add_of(_pid, item) = !(release) && add_of(_pid, item)
  }
  item = 0;
  hardware_sync(cluster_barrier, ALL, false, release)
}

active [ALL] proctype warp() {
  WARP;
  bit aye;
  byte round, item, before, after;

  do
  :: atomic {
      round < VOTES ->
      maybe_write_witness(2 * round + 1);
      load_word(before);
      hardware_sync(cta_barriers[cta], WARPS, false, true)
    }
    atomic { cluster_sync(_pid % WARPS == 0) }
    atomic {
      expect_witness(2 * round + 1);
      cast[round]++;
      if
      :: true
      :: aye = 1;
        ayes[round]++;
        maybe_write_witness(2 * round + 2);
        for (item : 0 .. CTAS - 1) { add_of(_pid, item) = 1 }
      fi;
      cluster_sync(aye)
    }
    atomic {
      load_word(after);
      nobody_leaves_early = cast[round] == ALL;
      counts_this_vote = plus(after, 256 - before) == ayes[round];
      assert(nobody_leaves_early);
      assert(counts_this_vote);
      expect_witness(2 * round + 2);
      aye = 0;
      before = 0;
      after = 0;
      round++
    }
  :: else -> break
  od
}
