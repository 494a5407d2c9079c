/* The parts of a kernel that use nothing of Muster's: who is who, delays, and the data. They are C,
 * so that the templates and the bitcode face the same checks. */
#ifndef MUSTER_TEST_ROUNDS_H
#define MUSTER_TEST_ROUNDS_H

#include "../../../wrappers/python/muster/_thorough/kernels/basics.h"
#include "plan.h"

/* Of a helper's workers, for puts. No test gives it to a helper. */
enum { workers_span_id = 9 };

/* A thread's place among those that produce and check a unit. */
typedef struct {
  uint32_t unit;
  uint32_t thread; /* `threads` or more if it is not one of them */
  uint32_t threads;
} Member;

DEVICE Member member_of(const Plan* plan) {
  const uint32_t cta = CTA(x) + CTAS(x) * (CTA(y) + CTAS(y) * CTA(z));
  uint32_t first = 0;
  if (plan->coop == coop_thread) first = THREADS(x) - 1;
  if (plan->coop == coop_warp) first = (THREADS(x) - 1) / 32 * 32;
  if (plan->coop == coop_helper) first = 32 * plan->first_worker;
  const Member member = {
      cta / plan->cluster, cta % plan->cluster * THREADS(x) + THREAD(x) - first,
      plan->coop == coop_helper ? 32 * plan->workers : plan->cluster * THREADS(x) - first};
  return member;
}

/* For each thread that took part. */
DEVICE void conclude(const Plan* plan, uint32_t status) {
  add_to(&plan->score->threads, 1);
  raise_to(&plan->score->most_status, status);
  __asm__ volatile("red.min.u32 [%0], %1;" ::"l"(&plan->score->least_status), "r"(status));
}

DEVICE void record_check(const Plan* plan, Member member, uint32_t wrong) {
  if (wrong != 0) add_to(&plan->score->wrong, wrong);
  if (member.thread == 0) add_to(&plan->score->checks, 1);
}

/* Whether to wait again after a timeout. */
DEVICE int takes_retry(const Plan* plan, uint32_t* tries) {
  if (*tries == plan->retries) return 0;
  raise_to(&plan->score->retries, ++*tries);
  return 1;
}

/* Only a unit's last thread sleeps, so a primitive has to wait for its own threads too. */
DEVICE void dawdle(const Plan* plan, Member member, uint32_t round) {
  if (member.thread != member.threads - 1) return;
  const uint32_t units = plan->units[plan->rank];
  const uint32_t dice = mix(mix(plan->jitter, round), member.unit * most_ranks + plan->rank);
  uint64_t delay = plan->jitter != 0 && dice >> 26 == 0 ? dice % 8192 : 0;
  if ((int32_t)((round + 1) % plan->size) == plan->rank && member.unit == units - 1 - round % units)
    delay += plan->late_ns;
  if (delay != 0) idle_for(delay);
}

DEVICE int32_t first_near(const Plan* plan) { return plan->rank - plan->rank % plan->lsa_size; }

DEVICE int is_near(const Plan* plan, int32_t rank) {
  return rank / plan->lsa_size == plan->rank / plan->lsa_size;
}

DEVICE int is_member(const Plan* plan, int32_t rank) {
  return rank % plan->member_stride == plan->rank % plan->member_stride;
}

/* Whether GIN carries data between this rank and that one. */
DEVICE int is_far_member(const Plan* plan, int32_t rank) {
  return (plan->primitive == primitive_grid || plan->primitive == primitive_barrier) &&
         plan->path != path_none && is_member(plan, rank) && !is_near(plan, rank);
}

/* Where a unit's words start in every rank's window. Rounds alternate between two halves. */
DEVICE uint32_t cell_of(const Plan* plan, uint32_t round, int32_t rank, uint32_t unit) {
  return (round % 2 * most_ranks + rank) * row_words + unit * plan->words;
}

DEVICE uint32_t* copy_of(const Plan* plan, int32_t lsa_rank) {
  return (uint32_t*)(plan->first_copy + lsa_rank * plan->copy_stride);
}

DEVICE uint32_t key_of(const Plan* plan, uint32_t round) { return mix(plan->score->salt, round); }

/* Writes the unit's words. The thread that dawdles has the first. */
DEVICE void fill(const Plan* plan, Member member, uint32_t round, uint32_t* words) {
  const uint32_t key = key_of(plan, round);
  const uint32_t cell = cell_of(plan, round, plan->rank, member.unit);
  for (uint32_t word = member.threads - 1 - member.thread; word < plan->words;
       word += member.threads) {
    words[word] = mix(key, cell + word);
  }
}

DEVICE void produce(const Plan* plan, Member member, uint32_t round) {
  dawdle(plan, member, round);
  for (int32_t peer = 0; peer < plan->lsa_size; ++peer)
    fill(plan, member, round, copy_of(plan, peer) + cell_of(plan, round, plan->rank, member.unit));
}

/* The loads are plain, so that a missing acquire finds the words of two rounds ago in the cache. */
DEVICE void consume(const Plan* plan, Member member, uint32_t round) {
  const int every_unit = plan->primitive == primitive_grid || plan->primitive == primitive_flags;
  const uint32_t* words = copy_of(plan, plan->rank % plan->lsa_size);
  const uint32_t key = key_of(plan, round);
  uint32_t wrong = 0;
  for (int32_t rank = 0; rank < plan->size; ++rank) {
    if (is_near(plan, rank) ? !is_member(plan, rank) : !is_far_member(plan, rank)) continue;
    const uint32_t first = cell_of(plan, round, rank, every_unit ? 0 : member.unit);
    const uint32_t end = first + (every_unit ? plan->units[rank] : 1) * plan->words;
    for (uint32_t word = first + member.thread; word < end; word += member.threads)
      wrong += words[word] != mix(key, word);
  }
  record_check(plan, member, wrong);
}

/* Some packets look like empty storage, or like the flag of this round or of their slot's next. */
DEVICE uint32_t packet_word(const Plan* plan, uint32_t round, uint32_t mailbox, int32_t sender,
                            int32_t receiver, uint32_t word) {
  const uint32_t kind = (round + mailbox + sender) % 7;
  if (kind < 2) return 0 - kind;
  if (kind < 4) return 2 * round + (kind == 2 ? 1 : 5);
  const uint32_t pair = sender * most_ranks + (plan->each ? receiver : 0);
  return mix(mix(key_of(plan, round), mailbox), pair << 8 | word);
}

/* How many flags each sender has. */
DEVICE uint32_t flags_per_sender(const Plan* plan) {
  return plan->raise == raise_counted ? 1 : plan->units[plan->rank];
}

DEVICE uint32_t flag_of(const Plan* plan, uint32_t tile) {
  return plan->rank % plan->lsa_size * flags_per_sender(plan) + tile % flags_per_sender(plan);
}

/* What a tile adds to a count, and what all of them come to. */
DEVICE uint32_t amount_of(uint32_t tile) { return tile + 1; }
DEVICE uint32_t least_count(const Plan* plan) {
  const uint32_t tiles = plan->units[plan->rank];
  return plan->raise == raise_counted ? tiles * (tiles + 1) / 2 : 1;
}

/* These two want a sync of the CTA before anything uses the word. */
DEVICE void soil(uint32_t* shared_word) {
  if (THREAD(x) == 0) *shared_word = UINT32_MAX - 5 * CTA(x);
}
DEVICE void prepare_mbarrier(const Plan* plan, uint64_t* mbarrier) {
  if (THREAD(x) != 0) return;
  __asm__ volatile("mbarrier.init.b64 [%0], %1;" ::"l"(mbarrier), "r"(32 * plan->workers)
                   : "memory");
}

DEVICE void arrive_on(uint64_t* mbarrier) {
  __asm__ volatile("{ .reg .b64 state; mbarrier.arrive.b64 state, [%0]; }" ::"l"(mbarrier)
                   : "memory");
}

#endif
