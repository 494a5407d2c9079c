// The checks' kernels, on the C ABI. A kernel is one call of a function here, which checks.py
// names.
#pragma once

#include <muster_device.h>

#include "rounds.cuh"

enum Kind { lsa, gin, hierarchical, grid };
enum Style { whole, split, tagged };

DEVICE Member member_of_cta() { return {CTA(x), THREAD(x), THREADS(x)}; }

/// Any of the barriers. A template, because each call that crosses the network is slow to compile.
template <Kind kind, Style style, uint32_t order = MUSTER_ORDER_ACQ_REL>
struct Barrier {
  static_assert(kind != grid || style != tagged, "A grid barrier takes no tag");
  static constexpr bool joins_units = kind == grid;

  const Plan& plan;
  muster_coop_t coop;
  muster_barrier_t barrier;
  muster_session_t session;

  DEVICE Barrier(const Plan& its_plan, muster_coop_t its_coop, uint32_t unit)
      : plan(its_plan), coop(its_coop) {
    if constexpr (kind == lsa) {
      barrier = muster_lsa_barrier(MUSTER_TEAM_LSA, unit);
      session = muster_lsa_open(plan.comm, coop, barrier);
    } else if constexpr (kind == gin) {
      barrier = muster_gin_barrier(plan.team, unit, MUSTER_GIN_CONTEXT_ALL);
      session = muster_gin_open(plan.comm, coop, barrier);
    } else if constexpr (kind == hierarchical) {
      barrier = muster_barrier(plan.team, unit, MUSTER_GIN_CONTEXT_ALL);
      session = muster_open(plan.comm, coop, barrier);
    } else {
      barrier = muster_grid_barrier(plan.team, 0, MUSTER_GIN_CONTEXT_ALL);
      session = muster_grid_open(plan.comm, coop, barrier);
    }
  }

  DEVICE muster_status_t meet(uint32_t fence, uint32_t tag) {
    if constexpr (style == whole) session = sync(fence);
    if constexpr (style == tagged) session = sync_tagged(fence, tag);
    if constexpr (style == split) {
      session = arrive(fence);
      if (muster_session_status(session) == 0) session = wait();
    }
    return muster_session_status(session);
  }

 private:
  template <class Function, class... Rest>
  DEVICE muster_session_t call(Function function, Rest... rest) const {
    return function(plan.comm, coop, barrier, session, order, rest...);
  }

  DEVICE muster_session_t sync(uint32_t fence) const {
    if constexpr (kind == lsa) return call(muster_lsa_sync, plan.timeout_ns);
    if constexpr (kind == gin) return call(muster_gin_sync, fence, plan.timeout_ns);
    if constexpr (kind == hierarchical) return call(muster_sync, fence, plan.timeout_ns);
    if constexpr (kind == grid) return call(muster_grid_sync, fence, plan.timeout_ns);
  }

  DEVICE muster_session_t sync_tagged(uint32_t fence, uint32_t tag) const {
    if constexpr (kind == lsa) return call(muster_lsa_sync_tagged, plan.timeout_ns, tag);
    if constexpr (kind == gin) return call(muster_gin_sync_tagged, fence, plan.timeout_ns, tag);
    if constexpr (kind == hierarchical)
      return call(muster_sync_tagged, fence, plan.timeout_ns, tag);
  }

  DEVICE muster_session_t arrive(uint32_t fence) const {
    if constexpr (kind == lsa) return call(muster_lsa_arrive);
    if constexpr (kind == gin) return call(muster_gin_arrive, fence);
    if constexpr (kind == hierarchical) return call(muster_arrive, fence);
    if constexpr (kind == grid) return call(muster_grid_arrive, fence);
  }

  DEVICE muster_session_t wait() const {
    if constexpr (kind == lsa) return call(muster_lsa_wait, plan.timeout_ns);
    if constexpr (kind == gin) return call(muster_gin_wait, plan.timeout_ns);
    if constexpr (kind == hierarchical) return call(muster_wait, plan.timeout_ns);
    if constexpr (kind == grid) return call(muster_grid_wait, plan.timeout_ns);
  }
};

/// A unit raises a flag on each LSA rank, and waits for theirs.
struct Flags {
  static constexpr bool joins_units = false;

  const Plan& plan;
  muster_coop_t coop;
  uint32_t unit;
  uint32_t value = *words_at(plan.storage, offset(lsa_rank(plan)), lsa_rank(plan));

  DEVICE uint64_t offset(uint32_t sender) const { return 4 * (unit * plan.lsa_size + sender); }

  DEVICE muster_status_t meet(uint32_t /*fence*/, uint32_t /*tag*/) {
    ++value;
    muster_status_t status = 0;
    for (uint32_t peer = 0; peer < plan.lsa_size && status == 0; ++peer) {
      const uint64_t flag = muster_peer_pointer(plan.storage, offset(lsa_rank(plan)), peer);
      status = muster_comm_raise_flag(plan.comm, coop, flag, value);
    }
    for (uint32_t peer = 0; peer < plan.lsa_size && status == 0; ++peer) {
      status = muster_wait_flag(plan.comm, coop, muster_local_pointer(plan.storage, offset(peer)),
                                value, plan.timeout_ns, first_near(plan) + peer, unit);
    }
    return status;
  }
};

/// A flag for each tile, or a count for each sender. A launch has one round.
template <bool counted>
struct TileFlags {
  static constexpr bool joins_units = true;

  const Plan& plan;
  muster_coop_t coop;
  uint32_t unit;

  DEVICE muster_status_t meet(uint32_t /*fence*/, uint32_t /*tag*/) const {
    const uint32_t each = counted ? 1 : plan.units;
    const uint32_t flag = lsa_rank(plan) * each + unit % each;
    const muster_flag_set_t set = muster_flag_set(each * plan.lsa_size, 0);
    const muster_tile_flags_t flags =
        muster_tile_flags_open(plan.comm, coop, plan.storage, 0, set, MUSTER_FLAG_ROLE_BOTH);
    muster_status_t status = 0;
    if constexpr (counted) {
      for (uint32_t peer = 0; peer < plan.lsa_size && status == 0; ++peer)
        status = muster_tile_flags_add(plan.comm, coop, plan.storage, 0, set, flags, peer, flag, 1);
    } else {
      status = muster_tile_flags_set(plan.comm, coop, plan.storage, 0, set, flags,
                                     MUSTER_EVERY_PEER, flag);
    }
    if (status != 0) return status;
    return muster_tile_flags_wait(plan.comm, coop, plan.storage, 0, set, flags, 0,
                                  each * plan.lsa_size, plan.timeout_ns, plan.units / each,
                                  first_near(plan), each);
  }
};

/// For the kernels on each side of a stream barrier.
struct NoMeeting {
  static constexpr bool joins_units = true;

  DEVICE NoMeeting(const Plan& /*plan*/, muster_coop_t /*coop*/, uint32_t /*unit*/) {}
  DEVICE muster_status_t meet(uint32_t /*fence*/, uint32_t /*tag*/) const { return 0; }
};

DEVICE int32_t context_of(const Plan& plan, uint32_t unit) {
  return unit % muster_gin_contexts(plan.comm);
}

/// Starts the round's puts or gets. With `signals`, each put adds 1 to the unit's signal.
template <bool signals>
DEVICE muster_status_t transfer(const Plan& plan, muster_coop_t coop, uint32_t unit,
                                uint32_t round) {
  const bool gets = plan.far == far_gets;
  const uint64_t bytes = 4 * plan.words;
  muster_status_t status = 0;
#pragma unroll 1
  for (uint32_t link = 0; link < plan.links && status == 0; ++link) {
    const int32_t context = context_of(plan, unit);
    const uint32_t peer = gets ? sender_of(plan, round, link) : receiver_of(plan, round, link);
    const uint64_t to = cell_of(plan, round, plan.lsa_size + link, unit);
    const uint64_t from = cell_of(plan, round, (gets ? peer : plan.rank) % plan.lsa_size, unit);
    if (gets) {
      status =
          muster_gin_get(plan.comm, coop, context, peer, plan.data, to, plan.data, from, bytes);
    } else if constexpr (signals) {
      status = muster_gin_put_signal(plan.comm, coop, context, peer, plan.data, to, plan.data, from,
                                     bytes, unit, 1);
    } else {
      status =
          muster_gin_put(plan.comm, coop, context, peer, plan.data, to, plan.data, from, bytes);
    }
  }
  return status;
}

/// With gets a round has two meetings: one with no fence for the sources, and one for the gets.
template <class Meeting, bool uses_gin = false>
DEVICE void play(const Plan& plan, muster_coop_t coop = muster_coop_cta(),
                 Member member = member_of_cta()) {
  if (plan.steps == step_produce) muster_launch_dependents();  // what follows must still wait
  Meeting meeting{plan, coop, member.unit};
  const uint32_t phases = plan.far == far_gets ? 2 : 1;
  muster_status_t status = 0;
#pragma unroll 1
  for (uint32_t step = 0; step < phases * plan.rounds && status == 0; ++step) {
    const uint32_t round = plan.first_round + step / phases;
    const bool last = step % phases == phases - 1;
    if ((plan.steps & step_produce) != 0) {
      if (step % phases == 0) produce(plan, member, round);
      if (uses_gin && last) status = transfer<false>(plan, coop, member.unit, round);
    }
    if (status == 0 && (plan.steps & step_meet) != 0)
      status = meeting.meet(last ? plan.fence : MUSTER_FENCE_NONE, mix(round, step % phases));
    if (status == 0 && last && (plan.steps & step_consume) != 0)
      consume(plan, member, round, Meeting::joins_units);
  }
  conclude(plan, status);
}

/// Puts that a signal announces, or gets that a flush completes. The barrier has no fence: it only
/// keeps the rounds apart, and shows that the gets' sources are ready.
DEVICE void play_transfers(const Plan& plan) {
  const muster_coop_t cta = muster_coop_cta();
  const Member member = member_of_cta();
  const int32_t context = context_of(plan, member.unit);
  const bool gets = plan.far == far_gets;
  Barrier<gin, whole> barrier(plan, cta, member.unit);
  muster_status_t status = 0;
#pragma unroll 1
  for (uint32_t round = plan.first_round; round < plan.first_round + plan.rounds; ++round) {
    if (gets) produce(plan, member, round);
    if ((status = barrier.meet(MUSTER_FENCE_NONE, 0)) != 0) break;
    if (!gets) produce(plan, member, round);
    if ((status = transfer<true>(plan, cta, member.unit, round)) != 0) break;
    status = gets ? muster_gin_flush(plan.comm, cta, context, plan.timeout_ns)
                  : muster_gin_wait_signal(plan.comm, cta, context, member.unit,
                                           (round + 1) * plan.links, plan.timeout_ns, -1);
    if (status != 0) break;
    consume(plan, member, round, false);
  }
  conclude(plan, status);
}

template <uint32_t ctas>
DEVICE void play_in_cluster(const Plan& plan) {
  __shared__ uint32_t word;
  const muster_coop_t cluster = muster_coop_cluster(reinterpret_cast<uint64_t>(&word));
  const Member member = {CTA(x) / ctas, CTA(x) % ctas * THREADS(x) + THREAD(x), ctas * THREADS(x)};
  play<Barrier<lsa, whole>>(plan, cluster, member);
  muster_coop_sync(cluster);  // no CTA may exit while another is in a call
}

/// The CTA's last warp meets for the others.
DEVICE void play_with_helper(const Plan& plan) {
  const muster_helper_roles_t roles = muster_helper_last_warp(MUSTER_CUE_NAMED_BARRIER);
  const Member worker = {CTA(x), THREAD(x), THREADS(x) - 32};
  const uint32_t end = plan.first_round + plan.rounds;
  muster_session_t handover = 0;
  const auto is_ok = [&] { return muster_session_status(handover) == 0; };
  if (muster_helper_is_helper(roles)) {
    Barrier<lsa, whole> barrier(plan, muster_coop_warp(), CTA(x));
    for (uint32_t round = plan.first_round; round < end && is_ok(); ++round) {
      handover = muster_helper_take_cue(plan.comm, roles, handover);
      if (is_ok()) handover = muster_helper_reply(plan.comm, roles, handover, barrier.meet(0, 0));
    }
  } else {
    for (uint32_t round = plan.first_round; round < end && is_ok(); ++round) {
      if ((plan.steps & step_produce) != 0) produce(plan, worker, round);
      handover = muster_helper_arrive(plan.comm, roles, handover);
      if (is_ok()) handover = muster_helper_wait(plan.comm, roles, handover);
      if (is_ok() && (plan.steps & step_consume) != 0) consume(plan, worker, round, false);
    }
  }
  conclude(plan, muster_session_status(handover));
}

/// Each thread swaps `words` words with its twins: the same for all in a mailbox, and for each its
/// own in packets. It keeps them in the data window.
template <bool packets>
DEVICE void swap(const Plan& plan) {
  const Member member = member_of_cta();
  const uint32_t count = plan.units * member.threads;
  const uint32_t box = member.unit * member.threads + member.thread;
  const uint32_t bytes = 4 * plan.words;
  const uint64_t address = muster_local_pointer(plan.data, uint64_t{box} * plan.lsa_size * bytes);
  uint32_t* values = reinterpret_cast<uint32_t*>(address);
  muster_status_t status = 0;
  for (uint32_t round = plan.first_round; round < plan.first_round + plan.rounds; ++round) {
    const auto word_of = [&](uint32_t sender, uint32_t receiver, uint32_t word) {
      return mix(mix(key_of(plan, round, sender, box), packets ? receiver : 0), word);
    };
    if ((plan.steps & step_produce) != 0) dawdle(plan, member, round);
    if constexpr (packets) {
      for (uint32_t i = 0; i < plan.lsa_size * plan.words; ++i)
        values[i] = word_of(plan.rank, i / plan.words, i % plan.words);
      status = muster_packet_send(plan.comm, plan.storage, 0, count, box, bytes, address, bytes);
      if (status != 0) break;
      status = muster_packet_receive(plan.comm, plan.storage, 0, count, box, bytes, address,
                                     plan.timeout_ns, 0);
    } else {
      const uint64_t value = uint64_t{word_of(plan.rank, 0, 1)} << 32 | word_of(plan.rank, 0, 0);
      status = muster_mailbox_send(plan.comm, plan.storage, 0, count, box, value);
      if (status != 0) break;
      status = muster_mailbox_receive(plan.comm, plan.storage, 0, count, box, address,
                                      plan.timeout_ns, 0);
    }
    if (status != 0) break;
    if ((plan.steps & step_consume) == 0) continue;
    for (uint32_t i = 0; i < plan.lsa_size * plan.words; ++i) {
      const uint32_t sender = first_near(plan) + i / plan.words;
      blame(plan, sender, values[i] != word_of(sender, lsa_rank(plan), i % plan.words));
    }
    count_check(plan, member);
  }
  conclude(plan, status);
}

/// Writes an all-reduce's input, or checks its output. A launch has one round.
DEVICE void play_sum(const Plan& plan) {
  const Member member = member_of_cta();
  const uint32_t round = plan.first_round;
  const uint32_t first = member.unit * member.threads + member.thread;
  const uint32_t step = plan.units * member.threads;
  if (plan.steps == step_produce) {
    muster_launch_dependents();  // the all-reduce must still wait
    dawdle(plan, member, round);
    for (uint32_t i = first; i < plan.words; i += step)
      plan.input[i] = sum_of(plan, round, i, plan.rank, 1);
    return;
  }
  uint32_t wrong = 0;
  for (uint32_t i = first; i < plan.words; i += step)
    wrong += plan.output[i] != sum_of(plan, round, i, 0, plan.size);
  if (wrong != 0) add_to(&plan.score->wrong, wrong);
  count_check(plan, member);
}

/// The loop of doctor/nccl_barrier.cu, on Muster's barrier.
DEVICE void meet_only(const Plan& plan) {
  Barrier<lsa, whole> barrier(plan, muster_coop_cta(), CTA(x));
  muster_status_t status = 0;
  for (uint32_t round = 0; round < plan.rounds && status == 0; ++round) status = barrier.meet(0, 0);
  conclude(plan, status);
}
