/* Ranks that go through rounds of one barrier index. Models detail/session.hpp, and how
 * detail/hierarchical_protocol.hpp joins the two protocols.
 *
 * Checked: nobody leaves early, data is visible, no rank waits for ever, and a tagged round is a
 * mismatch on every member if its tags differ, and on none if they do not.
 *
 * LSA_SIZE == RANKS is the LSA barrier, LSA_SIZE == 1 the GIN barrier, and anything between them
 * the hierarchical barrier. */

#ifndef RANKS
#define RANKS 2
#endif
#ifndef LSA_SIZE
#define LSA_SIZE RANKS
#endif
#ifndef ROUNDS
#define ROUNDS 3
#endif
#ifndef MULTIMEM
#define MULTIMEM 0
#endif
#ifndef CONTEXTS
#define CONTEXTS 1
#endif
#ifndef FAN_OUT
#define FAN_OUT RANKS
#endif
#ifndef COMPACT
#define COMPACT 0
#endif
#ifndef FENCES
#define FENCES 0  /* 1: each round has any fence */
#endif
#ifndef ORDERS
#define ORDERS 1  /* of acq_rel, release, acquire and relaxed, how many each rank has to choose from */
#endif
#ifndef TIMEOUTS
#define TIMEOUTS 1
#endif
#ifndef REFUSALS
#define REFUSALS 0  /* how many calls an LSA barrier may refuse */
#endif
#ifndef TAGS
#define TAGS 0  /* 1: every round is tagged; 2: any round may be */
#endif
#ifndef ODD_TAGS
#define ODD_TAGS 1  /* how many arrivals may have the tag 1 in place of 0 */
#endif

#define HAS_GIN (LSA_SIZE < RANKS)
#define HAS_LSA (LSA_SIZE > 1)

mtype = { NONE, PUT, RAIL_PUT, A_STORE, A_PUT };
#define TAG_STEP 29
#define LSA_STEP 30

/* What the properties need to know. The protocols are alike on all ranks, so rank 0 is the writer. */
byte arrivals[ROUNDS];
mtype fences[ROUNDS];
bit promised[ROUNDS];  /* whether the writer's arrive, in this round, covers the witness */
mtype witness;
byte put_target, put_context;
byte refusals_left = REFUSALS;
#if TAGS
bit tagged[ROUNDS];
byte odd_tags[ROUNDS], odd_tags_left = ODD_TAGS;
#endif
/* So that a fault is reported by name. */
hidden byte nobody_leaves_early, data_is_visible, mismatch_if_tags_differ;

#define fence fences[round]
#define relays (releases || acquires || fence != NONE)  /* Round::relay_order */

#include "memory.pml"
#include "spin.pml"
#if HAS_LSA
#include "lsa.pml"
#endif
#if COMPACT
#include "compact.pml"
#elif HAS_GIN
#include "gin.pml"
#endif
#if TAGS
#include "tags.pml"

inline choose_tag() {
  if
  :: arrivals[round] > 0
  :: arrivals[round] == 0 -> tagged[round] = 1
  :: arrivals[round] == 0 && TAGS > 1
  fi;
  if
  :: true
  :: tagged[round] && odd_tags_left > 0 -> odd_tags_left--; odd_tags[round]++; tag = 1
  fi
}
#endif

inline choose_options() {
  if
  :: releases = 1; acquires = 1
  :: ORDERS > 1 -> releases = 1; acquires = 0
  :: ORDERS > 2 -> releases = 0; acquires = 1
  :: ORDERS > 3 -> releases = 0; acquires = 0
  fi;
  if
  :: fence != 0
  :: fence == 0 -> fence = NONE
  :: fence == 0 && FENCES -> fence = PUT
  :: fence == 0 && FENCES && HAS_LSA -> fence = RAIL_PUT
  fi
}

inline maybe_write_witness() {
  if
  :: true
  :: witness == 0 -> witness = A_STORE; data_thread_knows = 1
  :: witness == 0 && FENCES ->
    witness = A_PUT;
    select (put_target : 0 .. RANKS - 1);
    select (put_context : 0 .. CONTEXTS - 1)
  fi;
  promised[round] = (witness == A_STORE && releases) ||
                    (witness == A_PUT && (fence == PUT || (fence == RAIL_PUT && put_target % LSA_SIZE == 0)))
}

#define may_read_witness \
  (promised[round] && (witness == A_STORE -> acquires : put_target / LSA_SIZE == _pid / LSA_SIZE))

inline arrive() {
  choose_options();
  if
  :: _pid == 0 -> maybe_write_witness()
  :: else
  fi;
#if TAGS
  choose_tag();
#endif
  arrivals[round]++;
  coop_sync();
  in_round = 1;
#if HAS_GIN
  gin_send(releases);
#endif
  if
#if TAGS
  :: tagged[round] -> step = (HAS_GIN -> 0 : TAG_STEP); send_tag()
#endif
#if HAS_GIN
  :: else
#else
  :: else -> step = LSA_STEP; lsa_send(releases, 1)
#endif
  fi
}

inline leave() {
  nobody_leaves_early = arrivals[round] == RANKS;
  data_is_visible = !may_read_witness || data_thread_knows;
  assert(nobody_leaves_early);
  assert(data_is_visible);
  round++;
  in_round = 0;
  step = 0;
  releases = 0;
  acquires = 0
}

/* Over the network, the tags are compared after the usual round. */
inline end_usual_round() {
  if
#if TAGS
  :: tagged[round] -> step = TAG_STEP
#endif
  :: else -> leave()
  fi
}

/* A rank runs undisturbed from one send to the next, unless it has to wait. That loses no
 * behaviour: nobody else sees its polls, and what it sends may take any time to land. */
active [RANKS] proctype coop() {
  THREADS;
  bit releases, acquires, tag, other;
  byte round, item, word;
  bit in_round;  /* the note, with the step */
  byte step;

resume:
  do
  :: round == ROUNDS -> goto gone
  :: atomic { round < ROUNDS && !in_round -> arrive() }
  :: atomic { round < ROUNDS && !in_round && !abort_flag -> abort_flag = 1; goto gone }  /* it dies */
#if !HAS_GIN
  :: atomic { refusals_left > 0 -> refusals_left--; coop_sync(); lsa_send(releases, 0) }
#else
  :: atomic {
      in_round && step < TAG_STEP ->
      gin_wait_for_step((acquires || (HAS_LSA && relays)));
      if
      :: !last_step -> step++; gin_send(relays)
#if HAS_LSA
      :: else -> step = LSA_STEP; lsa_send(relays, 1)
#else
      :: else -> end_usual_round()
#endif
      fi
    }
#endif
#if HAS_LSA
  :: atomic { in_round && step == LSA_STEP -> lsa_wait(acquires || fence != NONE); end_usual_round() }
#endif
#if TAGS
  :: atomic { in_round && step == TAG_STEP -> wait_for_outer_tags() }
    atomic {
      wait_for_inner_tags();
      mismatch_if_tags_differ = (other != tag) == (odd_tags[round] % RANKS != 0);
      assert(mismatch_if_tags_differ);
      tag = 0;
      other = 0;
      leave()
    }
#endif
  od;

  /* A later call resumes the round, from the epoch and the note. */
timed_out:
  atomic {
    item = 0;
    word = 0;
    polled = 0;
    other = 0;
    goto resume
  }

gone:
  skip
}
