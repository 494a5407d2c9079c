// Rounds of the barriers, met by a coop or through a helper warp.
#include "kernels.hpp"
#include "muster/muster.cuh"
#include "rounds.h"

namespace muster::test::primitives {
namespace {

template <int primitive, class Coop>
DEVICE auto open(const Scene& scene, Coop coop, std::uint32_t unit) {
  const Hierarchy hierarchy{scene.plan.hierarchy};
  if constexpr (primitive == primitive_grid) {
    return GridBarrier(coop, scene.comm, scene.plan.index, hierarchy);
  } else if constexpr (primitive == primitive_lsa) {
    return LsaBarrier(coop, scene.comm, unit);
  } else {
    return Barrier(coop, scene.comm, unit, hierarchy);
  }
}

template <int primitive, class Session, class... TagIfAny>
DEVICE Status meet(const Plan& plan, Session& barrier, TagIfAny... tag) {
  const Order order{plan.order};
  const Timeout timeout = Timeout::nanoseconds(plan.timeout_ns);
  bool waits = (plan.steps & step_wait) != 0;
  Status status;
  if ((plan.steps & step_arrive) != 0) {
    const bool syncs = waits && plan.split == 0;
    if constexpr (primitive == primitive_lsa) {
      status = syncs ? barrier.sync(order, timeout, tag...) : barrier.arrive(order, tag...);
    } else {
      const Fence fence{plan.fence};
      status = syncs ? barrier.sync(order, fence, timeout, tag...)
                     : barrier.arrive(order, fence, tag...);
    }
    waits = waits && !syncs;
  }
#pragma unroll 1
  for (std::uint32_t tries = 0;
       status ? waits : status.code() == StatusCode::timed_out && takes_retry(&plan, &tries);
       waits = false) {
    status = barrier.wait(order, timeout, tag...);
  }
  return status;
}

/// Out of line, because GIN's code is slow to compile.
__device__ __noinline__ void post(const Scene& scene, std::uint32_t unit, std::uint32_t round) {
  const Plan& plan = scene.plan;
  const Gin gin(Thread{}, scene.comm,
                GinContext{static_cast<int>(unit) % scene.comm.gin_contexts()});
  const bool gets = plan.path == path_gets;
  for (int peer = 0; peer < plan.size; ++peer) {
    if (!is_far_member(&plan, peer)) continue;
    const auto cell =
        scene.arena.as<std::uint32_t>() + cell_of(&plan, round, gets ? peer : plan.rank, unit);
    if (!(gets ? gin.get(peer, cell, cell, plan.words) : gin.put(peer, cell, cell, plan.words)))
      add_to(&plan.score->wrong, 1);
  }
}

template <int primitive, class Coop>
DEVICE void transfer(const Scene& scene, Coop coop, Member member, std::uint32_t round) {
  if constexpr (primitive != primitive_lsa) {
    if (scene.plan.lsa_size == scene.plan.size) return;
    coop.sync();
    if (member.thread == 0) post(scene, member.unit, round);
  }
}

template <class Coop>
DEVICE Coop coop_of(const Plan& plan) {
  if constexpr (std::is_constructible_v<Coop, Cluster>) {
    __shared__ std::uint32_t word;
    soil(&word);
    __syncthreads();
    return plan.coop == coop_cluster ? Cluster{} : Cluster(&word);
  } else {
    return {};
  }
}

/// Gets take two meetings: write, meet, get, meet, check.
template <int primitive, class Coop>
__global__ void play(const __grid_constant__ Scene scene) {
  const Plan& plan = scene.plan;
  if (plan.rounds == 0) return;
  if (plan.dependents != 0) launch_dependents();
  const Member member = member_of(&plan);
  if (member.thread >= member.threads) return;
  const Coop coop = coop_of<Coop>(plan);
  if (coop.rank() != static_cast<int>(member.thread) ||
      coop.size() != static_cast<int>(member.threads)) {
    add_to(&plan.score->wrong, 1);
  }
  auto barrier = open<primitive>(scene, coop, member.unit);
  const std::uint32_t phases = plan.path == path_gets ? 2 : 1;
  Status status;
#pragma unroll 1
  for (std::uint32_t step = 0; step < phases * plan.rounds && status; ++step) {
    const std::uint32_t round = plan.first_round + step / phases;
    const bool last = step % phases == phases - 1;
    if ((plan.steps & step_produce) != 0) {
      if (step % phases == 0) produce(&plan, member, round);
      if (last) transfer<primitive>(scene, coop, member, round);
    }
    if constexpr (primitive == primitive_grid) {
      status = meet<primitive>(plan, barrier);
    } else {
      status = plan.tag != 0 ? meet<primitive>(plan, barrier, Tag{plan.tag + round})
                             : meet<primitive>(plan, barrier);
    }
    if (status && last && (plan.steps & step_wait) != 0) consume(&plan, member, round);
  }
  conclude(&plan, status.bits());
}

template <int primitive>
DEVICE Status serve(const Scene& scene, HelperWarp& helper, std::uint64_t* mbarrier) {
  const Plan& plan = scene.plan;
  const Timeout timeout = Timeout::nanoseconds(plan.timeout_ns);
  auto barrier = open<primitive>(scene, Warp{}, member_of(&plan).unit);
  Status status;
#pragma unroll 1
  for (std::uint32_t step = 0; step < plan.rounds && status; ++step) {
    if constexpr (primitive == primitive_lsa) {
      if (plan.retries != 0) {
        status = helper.take_cue();
        if (status) status = helper.reply(meet<primitive>(plan, barrier));
        continue;
      }
    }
    status = Cue{plan.cue} == Cue::named_barrier
                 ? helper.serve(barrier, timeout)
                 : helper.serve(MbarrierPhase{mbarrier, step % 2}, barrier, timeout);
  }
  return status;
}

/// The workers call `send(coop, member, round)`.
template <int primitive, class Send>
DEVICE void play_with_helper(const Scene& scene, Send send) {
  __shared__ std::uint64_t mbarrier;
  const Plan& plan = scene.plan;
  if (plan.rounds == 0) return;
  prepare_mbarrier(&plan, &mbarrier);
  __syncthreads();
  const Cue cue{plan.cue};
  HelperWarp helper(scene.comm, {plan.helper, plan.first_worker, plan.workers, plan.first_id, cue});
  if (helper.is_helper()) return conclude(&plan, serve<primitive>(scene, helper, &mbarrier).bits());
  if (!helper.is_worker()) return;

  const Member member = member_of(&plan);
  Status status;
#pragma unroll 1
  for (std::uint32_t step = 0; step < plan.rounds && status; ++step) {
    const std::uint32_t round = plan.first_round + step;
    send(WarpSpan{plan.first_worker, plan.workers, workers_span_id}, member, round);
    if (cue == Cue::named_barrier) {
      status = helper.arrive();
    } else {
      arrive_on(&mbarrier);
    }
    if (status) status = helper.wait();
    if (status) consume(&plan, member, round);
  }
  conclude(&plan, status.bits());
}

template <int primitive>
__global__ void play_helped(const __grid_constant__ Scene scene) {
  play_with_helper<primitive>(scene, [&](WarpSpan workers, Member member, std::uint32_t round) {
    produce(&scene.plan, member, round);
    transfer<primitive>(scene, workers, member, round);
  });
}

/// The barrier orders ordinary stores. So one thread waits until the copies have been written, and
/// not only read, and then brings them into the generic proxy.
DEVICE void store_in_bulk([[maybe_unused]] const Plan& plan, [[maybe_unused]] WarpSpan workers,
                          [[maybe_unused]] Member member, [[maybe_unused]] std::uint32_t round) {
#if __CUDA_ARCH__ >= 900
  __shared__ __align__(128) std::uint32_t tile[bulk_words];
  dawdle(&plan, member, round);
  fill(&plan, member, round, tile);
  asm volatile("fence.proxy.async;" ::: "memory");  // so that the copies read what was just written
  workers.sync();
  if (member.thread != 0) return;
  for (int peer = 0; peer < plan.lsa_size; ++peer) {
    std::uint32_t* cell = copy_of(&plan, peer) + cell_of(&plan, round, plan.rank, member.unit);
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(
                     __cvta_generic_to_global(cell)),
                 "r"(static_cast<std::uint32_t>(__cvta_generic_to_shared(tile))),
                 "r"(4 * plan.words)
                 : "memory");
  }
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; fence.proxy.async;" ::
                   : "memory");
#endif
}

__global__ void play_in_bulk(const __grid_constant__ Scene scene) {
  play_with_helper<primitive_lsa>(scene, [&](WarpSpan workers, Member member, std::uint32_t round) {
    store_in_bulk(scene.plan, workers, member, round);
  });
}

}  // namespace

__global__ void misuse_helper(Scene scene, Mistake mistake) {
  using enum Mistake;
  const bool has_mbarrier = mistake == wrong_cue || mistake == global_mbarrier;
  HelperWarp helper(scene.comm,
                    HelperRoles::last_warp(has_mbarrier ? Cue::mbarrier : Cue::named_barrier));
  const auto report = [&](Status status) { conclude(&scene.plan, status.bits()); };
  if (helper.is_helper()) {
    if (mistake == worker_arrives_twice) helper.take_cue();
    if (mistake == helper_arrives) report(helper.arrive());
    if (mistake == helper_replies_first) report(helper.reply({}));
    if (mistake == global_mbarrier) report(helper.take_cue({scene.arena.local(), 0}));
  } else {
    if (mistake == worker_waits_first) report(helper.wait());
    if (mistake == worker_arrives_twice && helper.arrive()) report(helper.arrive());
    if (mistake == worker_takes_the_cue) report(helper.take_cue());
    if (mistake == wrong_cue) report(helper.arrive());
  }
}

Kernel bulk_kernel() { return play_in_bulk; }

Kernel barrier_kernel(const Plan& plan) {
  const bool is_cluster = plan.coop == coop_cluster || plan.coop == coop_dirty_cluster;
  if (plan.primitive == primitive_grid) {
    if (plan.coop == coop_cta) return play<primitive_grid, Cta>;
    if (plan.coop == coop_thread) return play<primitive_grid, Thread>;
    if (plan.coop == coop_warp) return play<primitive_grid, Warp>;
    if (plan.coop == coop_helper) return play_helped<primitive_grid>;
    if (is_cluster) return play<primitive_grid, Cluster>;
  } else if (plan.primitive == primitive_lsa) {
    if (plan.coop == coop_cta) return play<primitive_lsa, Cta>;
    if (plan.coop == coop_helper) return play_helped<primitive_lsa>;
    if (plan.coop == coop_any_cluster) return play<primitive_lsa, AnyCoop>;
    if (is_cluster) return play<primitive_lsa, Cluster>;
  } else if (plan.primitive == primitive_barrier && is_cluster) {
    return play<primitive_barrier, Cluster>;
  }
  return nullptr;
}

}  // namespace muster::test::primitives
