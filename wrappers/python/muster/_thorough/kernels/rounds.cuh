// The data of a check. In each round every unit, a CTA or a cluster, writes fresh words, the ranks
// meet, and each unit reads all that the meeting vouches for.
#pragma once

#include "basics.h"

// plan.py mirrors everything up to Member.

enum { step_produce = 1, step_meet = 2, step_consume = 4 };

/// Within the LSA team: none, stores into the peers' memory, or loads from it.
enum { near_none, near_stores, near_loads };

/// By GIN.
enum { far_none, far_puts, far_gets };

struct Score {
  uint32_t checks;  ///< one for each unit that checked a round
  uint32_t wrong;
  uint32_t sender;  ///< of some wrong word, plus 1; 0 for a sum
  uint32_t status;
};

struct Plan {
  uint64_t comm;
  uint64_t data;     ///< a window: [2 rounds][lsa_size + links][units][words]
  uint64_t storage;  ///< a window, for flags or packets
  Score* score;
  float* input;  ///< of an all-reduce, with `words` elements
  float* output;
  uint64_t timeout_ns;
  uint32_t rank;
  uint32_t size;
  uint32_t lsa_size;
  uint32_t units;
  uint32_t words;
  uint32_t salt;  ///< differs from check to check
  uint32_t first_round;
  uint32_t rounds;
  uint32_t steps;
  uint32_t turns;  ///< a rank is late once in so many rounds
  uint32_t late_ns;
  uint32_t near;
  uint32_t far;
  uint32_t links;   ///< how many ranks each one sends to by GIN in a round
  uint32_t stride;  ///< between the ranks that it may send to
  uint32_t team;    ///< or hierarchy
  uint32_t fence;
};

/// A thread's place in its unit.
struct Member {
  uint32_t unit;
  uint32_t thread;
  uint32_t threads;
};

DEVICE uint32_t lsa_rank(const Plan& plan) { return plan.rank % plan.lsa_size; }
DEVICE uint32_t first_near(const Plan& plan) { return plan.rank - lsa_rank(plan); }

/// From a link's sender to its receiver. It moves on in each round, so all pairs get their turn.
DEVICE uint32_t distance_of(const Plan& plan, uint32_t round, uint32_t link) {
  return plan.stride * (1 + (round * plan.links + link) % (plan.size / plan.stride - 1));
}
DEVICE uint32_t receiver_of(const Plan& plan, uint32_t round, uint32_t link) {
  return (plan.rank + distance_of(plan, round, link)) % plan.size;
}
DEVICE uint32_t sender_of(const Plan& plan, uint32_t round, uint32_t link) {
  return (plan.rank + plan.size - distance_of(plan, round, link)) % plan.size;
}

/// In bytes. The rows are the LSA ranks' and then the links'. Rounds alternate between two halves.
DEVICE uint64_t cell_of(const Plan& plan, uint32_t round, uint32_t row, uint32_t unit) {
  const uint64_t rows_before = round % 2 * (plan.lsa_size + plan.links) + row;
  return 4 * (rows_before * plan.units + unit) * plan.words;
}

DEVICE uint32_t* words_at(uint64_t window, uint64_t offset, uint32_t owner) {
  return reinterpret_cast<uint32_t*>(muster_peer_pointer(window, offset, owner));
}

DEVICE uint32_t key_of(const Plan& plan, uint32_t round, uint32_t sender, uint32_t unit) {
  return mix(mix(mix(plan.salt, round), sender), unit);
}

/// Only one unit's last thread is late, so a primitive has to wait for its own threads too. Ranks
/// that share a turn are late by different times, lest one hide another.
DEVICE void dawdle(const Plan& plan, Member member, uint32_t round) {
  if (member.thread != member.threads - 1 || plan.rank % plan.turns != round % plan.turns) return;
  if (member.unit != round / plan.turns % plan.units) return;
  idle_for(plan.late_ns + mix(round, plan.rank) % (plan.late_ns + 1));
}

DEVICE void produce(const Plan& plan, Member member, uint32_t round) {
  dawdle(plan, member, round);
  const uint32_t key = key_of(plan, round, plan.rank, member.unit);
  const uint64_t cell = cell_of(plan, round, lsa_rank(plan), member.unit);
  for (uint32_t owner = 0; owner < plan.lsa_size; ++owner) {
    if (plan.near != near_stores && owner != lsa_rank(plan)) continue;
    uint32_t* words = words_at(plan.data, cell, owner);
    for (uint32_t word = member.thread; word < plan.words; word += member.threads)
      words[word] = mix(key, word);
  }
}

DEVICE void blame(const Plan& plan, uint32_t sender, uint32_t wrong) {
  if (wrong == 0) return;
  add_to(&plan.score->wrong, wrong);
  raise_to(&plan.score->sender, sender + 1);
}

DEVICE void count_check(const Plan& plan, Member member) {
  if (member.thread == 0) add_to(&plan.score->checks, 1);
}

DEVICE void conclude(const Plan& plan, muster_status_t status) {
  if (status != 0) raise_to(&plan.score->status, status);
}

/// The loads are plain, so that a missing acquire finds the words of two rounds ago in the cache.
DEVICE void consume(const Plan& plan, Member member, uint32_t round, bool every_unit) {
  const uint32_t first_unit = every_unit ? 0 : member.unit;
  const uint32_t end_unit = every_unit ? plan.units : member.unit + 1;
  const uint32_t first_row = plan.near == near_none ? plan.lsa_size : 0;
  for (uint32_t row = first_row; row < plan.lsa_size + plan.links; ++row) {
    const bool is_near = row < plan.lsa_size;
    const uint32_t sender =
        is_near ? first_near(plan) + row : sender_of(plan, round, row - plan.lsa_size);
    const uint32_t owner = is_near && plan.near == near_loads ? row : lsa_rank(plan);
    uint32_t wrong = 0;
    for (uint32_t unit = first_unit; unit < end_unit; ++unit) {
      const uint32_t key = key_of(plan, round, sender, unit);
      const uint32_t* words = words_at(plan.data, cell_of(plan, round, row, unit), owner);
      for (uint32_t word = member.thread; word < plan.words; word += member.threads)
        wrong += words[word] != mix(key, word);
    }
    blame(plan, sender, wrong);
  }
  count_check(plan, member);
}

/// The sum of an element over the ranks `first` to `first + count - 1`. Each rank's is a small
/// integer, so the sum is exact in any order.
DEVICE float sum_of(const Plan& plan, uint32_t round, uint32_t element, uint32_t first,
                    uint32_t count) {
  const uint32_t dice = mix(mix(plan.salt, round), element);
  uint32_t sum = count * (1 + dice % 61) + count / 4 * (0 + 1 + 2 + 3);
  for (uint32_t rank = first; rank < first + count % 4; ++rank) sum += ((dice >> 8) + rank) % 4;
  return static_cast<float>(sum);
}
