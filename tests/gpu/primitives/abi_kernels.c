/* The C twins of the kernels in barrier_kernels.cu and data_kernels.cu. They leave out the Barrier,
 * which is slow to assemble: a grid barrier takes the same path across the network. */
#include "muster_device.h"
#include "rounds.h"

#define KERNEL __attribute__((nvptx_kernel)) void
#define SHARED static __attribute__((address_space(3), loader_uninitialized))

SHARED uint32_t cluster_word;
SHARED uint64_t mbarrier;

DEVICE int is_retried(const Plan* plan, muster_status_t status, uint32_t* tries) {
  return muster_status_code(status) == MUSTER_STATUS_TIMED_OUT && takes_retry(plan, tries);
}

DEVICE muster_status_t meet(const Plan* plan, int primitive, muster_coop_t coop, uint32_t unit) {
  const muster_device_comm_t comm = plan->comm;
  const uint32_t order = plan->order;
  const uint32_t fence = plan->fence;
  const uint64_t limit = plan->timeout_ns;
  const int grid = primitive == primitive_grid;
  const muster_barrier_t barrier =
      grid ? muster_grid_barrier(plan->hierarchy, plan->index, MUSTER_GIN_CONTEXT_ALL)
           : muster_lsa_barrier(MUSTER_TEAM_LSA, unit);
  muster_session_t session =
      grid ? muster_grid_open(comm, coop, barrier) : muster_lsa_open(comm, coop, barrier);
  int waits = (plan->steps & step_wait) != 0;
  muster_status_t status = 0;
  if ((plan->steps & step_arrive) != 0) {
    if (waits && !plan->split) {
      session = grid ? muster_grid_sync(comm, coop, barrier, session, order, fence, limit)
                     : muster_lsa_sync(comm, coop, barrier, session, order, limit);
      waits = 0;
    } else {
      session = grid ? muster_grid_arrive(comm, coop, barrier, session, order, fence)
                     : muster_lsa_arrive(comm, coop, barrier, session, order);
    }
    status = muster_session_status(session);
  }
#pragma nounroll
  for (uint32_t tries = 0; status == 0 ? waits : is_retried(plan, status, &tries); waits = 0) {
    session = grid ? muster_grid_wait(comm, coop, barrier, session, order, limit)
                   : muster_lsa_wait(comm, coop, barrier, session, order, limit);
    status = muster_session_status(session);
  }
  return status;
}

DEVICE void transfer(const Plan* plan, muster_coop_t coop, Member member, uint32_t round) {
  if (plan->lsa_size == plan->size) return;
  muster_coop_sync(coop);
  const muster_coop_t alone = muster_coop_thread();
  const muster_window_t window = plan->window;
  const int gets = plan->path == path_gets;
  const int32_t context = (int32_t)member.unit % muster_gin_contexts(plan->comm);
  for (int32_t peer = 0; peer < plan->size && member.thread == 0; ++peer) {
    if (!is_far_member(plan, peer)) continue;
    const uint64_t at = 4 * cell_of(plan, round, gets ? peer : plan->rank, member.unit);
    const uint64_t bytes = 4 * plan->words;
    const muster_status_t status =
        gets ? muster_gin_get(plan->comm, alone, context, peer, window, at, window, at, bytes)
             : muster_gin_put(plan->comm, alone, context, peer, window, at, window, at, bytes);
    if (status != 0) add_to(&plan->score->wrong, 1);
  }
}

DEVICE muster_coop_t coop_of(const Plan* plan, int helps) {
  if (plan->coop == coop_cta) return muster_coop_cta();
  if (plan->coop == coop_thread) return muster_coop_thread();
  if (plan->coop == coop_warp || helps) return muster_coop_warp();
  if (plan->coop == coop_helper)
    return muster_coop_warp_span(plan->first_worker, plan->workers, workers_span_id);
  return muster_coop_cluster((uint64_t)(uint32_t*)&cluster_word);
}

/* A helper meets between a cue and a reply, and its workers do the rest. */
DEVICE void play(const Plan* plan, int primitive) {
  if (plan->rounds == 0) return;
  if (plan->dependents) muster_launch_dependents();
  const muster_device_comm_t comm = plan->comm;
  uint64_t* cue = (uint64_t*)&mbarrier;
  soil((uint32_t*)&cluster_word);
  prepare_mbarrier(plan, cue);
  muster_coop_sync(muster_coop_cta());

  const muster_helper_roles_t roles = muster_helper_roles(plan->helper, plan->first_worker,
                                                          plan->workers, plan->first_id, plan->cue);
  const int helps = plan->coop == coop_helper && muster_helper_is_helper(roles);
  const int works = plan->coop == coop_helper && muster_helper_is_worker(roles) && !helps;
  const int named = plan->cue == MUSTER_CUE_NAMED_BARRIER;
  const Member member = member_of(plan);
  if (!helps && member.thread >= member.threads) return;
  const muster_coop_t coop = coop_of(plan, helps);
  const uint32_t phases = plan->path == path_gets ? 2 : 1;
  muster_session_t handover = 0;
  muster_status_t status = 0;
#pragma nounroll
  for (uint32_t step = 0; step < phases * plan->rounds && status == 0; ++step) {
    const uint32_t round = plan->first_round + step / phases;
    const int last = step % phases == phases - 1;
    if (helps) {
      handover = named ? muster_helper_take_cue(comm, roles, handover)
                       : muster_helper_take_mbarrier_cue(comm, roles, handover, (uint64_t)cue,
                                                         step % 2, MUSTER_NO_TIMEOUT);
    } else if ((plan->steps & step_produce) != 0) {
      if (step % phases == 0) produce(plan, member, round);
      if (last && primitive != primitive_lsa) transfer(plan, coop, member, round);
    }
    if (works && named) handover = muster_helper_arrive(comm, roles, handover);
    if (works && !named) arrive_on(cue);
    status = muster_session_status(handover);
    if (works && status == 0) handover = muster_helper_wait(comm, roles, handover);
    if (!works && status == 0) status = meet(plan, primitive, coop, member.unit);
    if (helps && muster_session_in_round(handover))
      handover = muster_helper_reply(comm, roles, handover, status);
    if (helps || works) status = muster_session_status(handover);
    if (status == 0 && last && !helps && (plan->steps & step_wait) != 0)
      consume(plan, member, round);
  }
  conclude(plan, status);
}

KERNEL play_grid(Plan plan) { play(&plan, primitive_grid); }
KERNEL play_lsa(Plan plan) { play(&plan, primitive_lsa); }

KERNEL pass_tiles(Plan plan) {
  if (plan.rounds == 0 || CTA(x) < plan.truants) return;
  const muster_coop_t cta = muster_coop_cta();
  const muster_flag_set_t set = muster_flag_set(plan.count, 0);
  const muster_tile_flags_t flags =
      muster_tile_flags_open(plan.comm, cta, plan.window, storage_offset, set, plan.role);
  const uint32_t round = (uint32_t)muster_tile_flags_epoch(flags) - 1;
  if (muster_tile_flags_valid(flags)) raise_to(&plan.score->epoch, round + 1);

  const int all = plan.raise == raise_every_peer;
  const uint32_t tiles = (plan.steps & step_produce) != 0 ? plan.units[plan.rank] : 0;
  muster_status_t status = 0;
  for (Member tile = member_of(&plan); tile.unit < tiles && status == 0; tile.unit += CTAS(x)) {
    produce(&plan, tile, round);
    const uint32_t flag = flag_of(&plan, tile.unit);
    for (int32_t peer = 0; peer < (all ? 1 : plan.lsa_size) && status == 0; ++peer) {
      status = plan.raise == raise_counted
                   ? muster_tile_flags_add(plan.comm, cta, plan.window, storage_offset, set, flags,
                                           peer, flag, amount_of(tile.unit))
                   : muster_tile_flags_set(plan.comm, cta, plan.window, storage_offset, set, flags,
                                           all ? MUSTER_EVERY_PEER : peer, flag);
    }
  }
  if (status == 0 && (plan.steps & step_wait) != 0) {
    const uint32_t each = flags_per_sender(&plan);
    uint32_t tries = 0;
    do {
      status = muster_tile_flags_wait(plan.comm, cta, plan.window, storage_offset, set, flags, 0,
                                      each * plan.lsa_size, plan.timeout_ns, least_count(&plan),
                                      first_near(&plan), each);
    } while (is_retried(&plan, status, &tries));
    if (status == 0) consume(&plan, member_of(&plan), round);
  }
  conclude(&plan, status);
}

KERNEL swap_packets(Plan plan) {
  if (plan.rounds == 0) return;
  const Member member = member_of(&plan);
  const uint32_t mailbox = member.unit * member.threads + member.thread;
  const int32_t me = plan.rank % plan.lsa_size;
  const uint32_t bytes = 4 * plan.words;
  const uint32_t words = plan.lsa_size * plan.words;
  uint32_t values[most_ranks * (MUSTER_MAX_PACKET_BYTES / 4 + 1)]; /* also for one too large */
  muster_status_t status = 0;
  for (uint32_t round = plan.first_round; round < plan.first_round + plan.rounds; ++round) {
    if ((plan.steps & step_arrive) != 0) {
      dawdle(&plan, member, round);
      for (uint32_t i = 0; i < words; ++i)
        values[i] = packet_word(&plan, round, mailbox, me, i / plan.words, i % plan.words);
      status = muster_packet_send(plan.comm, plan.window, storage_offset, plan.count, mailbox,
                                  bytes, (uint64_t)values, plan.each ? bytes : 0);
      if (status != 0) break;
    }
    if ((plan.steps & step_wait) == 0) continue;
    uint32_t tries = 0;
    do {
      status = muster_packet_receive(plan.comm, plan.window, storage_offset, plan.count, mailbox,
                                     bytes, (uint64_t)values, plan.timeout_ns, 0);
    } while (is_retried(&plan, status, &tries));
    if (status != 0) break;
    uint32_t wrong = 0;
    for (uint32_t i = 0; i < words; ++i)
      wrong += values[i] != packet_word(&plan, round, mailbox, i / plan.words, me, i % plan.words);
    record_check(&plan, member, wrong);
  }
  conclude(&plan, status);
}
