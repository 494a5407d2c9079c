/* What the host asks of a kernel, and what it gets back. The templates and C play the same plan. */
#ifndef MUSTER_TEST_PLAN_H
#define MUSTER_TEST_PLAN_H

#include <stdint.h>

enum { primitive_grid, primitive_lsa, primitive_barrier, primitive_flags, primitive_packets };

/* Who makes a barrier's calls. The smaller coops sit at the end of the CTA. */
enum {
  coop_cta,
  coop_thread,
  coop_warp,
  coop_helper,        /* a helper warp, for its workers */
  coop_cluster,       /* with its own shared word; C has none, and takes the next */
  coop_dirty_cluster, /* with the caller's, which holds something else in each CTA */
  coop_any_cluster    /* that, as an AnyCoop; LsaBarrier only */
};

/* The parts of a round that a launch plays. Whoever waits also checks the data. */
enum { step_produce = 1, step_arrive = 2, step_wait = 4, every_step = 7 };

/* How data reaches other LSA teams, where the barrier spans them. */
enum { path_puts, path_gets, path_none };

/* How tiles are announced: a flag for each, or a count for each sender. */
enum { raise_each_peer, raise_every_peer, raise_counted };

enum {
  most_ranks = 8,
  row_words = 1 << 16, /* of each rank's data in a round */
  storage_offset = 2 * most_ranks * row_words * 4,
  storage_bytes = 4 << 20 /* for flags or packets */
};

typedef struct {
  uint32_t salt;    /* from the host, so that a replayed graph sends new data */
  uint32_t threads; /* that took part */
  uint32_t checks;  /* one for each unit that checked a round */
  uint32_t wrong;
  uint32_t retries;
  uint32_t least_status;
  uint32_t most_status;
  uint32_t epoch; /* of the tile flags */
} Score;

/* In each round every unit (a CTA, a cluster or a tile) sends words to every rank, the ranks meet,
 * and each unit checks all that the meeting vouches for. */
typedef struct {
  uint64_t comm;
  uint64_t window;
  char* first_copy; /* of the window, on LSA rank 0 */
  int64_t copy_stride;
  Score* score;
  int32_t rank;
  int32_t size;
  int32_t lsa_size;

  int32_t primitive;
  int32_t coop;
  uint32_t cluster; /* CTAs in each */
  uint32_t units[most_ranks];
  uint32_t words; /* from each unit, or in each packet */
  int32_t path;

  uint32_t first_round;
  uint32_t rounds; /* with none, a kernel returns at once */
  uint32_t steps;
  int32_t split; /* arrive and wait, in place of sync */
  uint64_t timeout_ns;
  uint32_t retries; /* of each wait that times out */
  uint64_t late_ns; /* one thread of one rank is this late, and another in the next round */
  uint32_t jitter;  /* not 0: the seed of random delays */

  int32_t hierarchy;
  int32_t member_stride; /* between its world ranks */
  uint32_t index;        /* of a grid barrier */
  uint32_t order;
  uint32_t fence;
  uint32_t tag;       /* not 0: rounds are tagged, from this; not in C */
  int32_t dependents; /* the next kernel may start at once */

  int32_t helper;
  int32_t first_worker;
  int32_t workers;
  int32_t first_id;
  uint32_t cue;

  uint32_t count; /* of flags or mailboxes */
  uint32_t role;
  int32_t raise;
  uint32_t truants; /* so many CTAs return before they open the flags */
  int32_t each;     /* every rank gets a packet of its own */
} Plan;

#endif
