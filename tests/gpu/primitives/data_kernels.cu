// Rounds of tile flags and of packets.
#include "kernels.hpp"
#include "muster/mailbox.cuh"
#include "muster/tile_flags.cuh"
#include "rounds.h"

namespace muster::test::primitives {
namespace {

DEVICE bool is_retried(const Plan& plan, Status status, std::uint32_t& tries) {
  return status.code() == StatusCode::timed_out && takes_retry(&plan, &tries);
}

/// A launch is one round, and the flags say which. The CTAs share the tiles, and each checks all.
__global__ void pass_tiles(const __grid_constant__ Scene scene) {
  const Plan& plan = scene.plan;
  if (plan.rounds == 0 || blockIdx.x < plan.truants) return;
  const TileFlags flags(Cta{}, scene.comm, {scene.arena + storage_offset, plan.count},
                        FlagRole{plan.role});
  const auto round = static_cast<std::uint32_t>(flags.epoch() - 1);
  if (flags.valid()) raise_to(&plan.score->epoch, round + 1);

  const bool all = plan.raise == raise_every_peer;
  const std::uint32_t tiles = (plan.steps & step_produce) != 0 ? plan.units[plan.rank] : 0;
  Status status;
  for (Member tile = member_of(&plan); tile.unit < tiles && status; tile.unit += gridDim.x) {
    produce(&plan, tile, round);
    const std::uint32_t flag = flag_of(&plan, tile.unit);
    for (int peer = 0; peer < (all ? 1 : plan.lsa_size) && status; ++peer) {
      status = plan.raise == raise_counted
                   ? flags.add(Cta{}, peer, flag, amount_of(tile.unit))
                   : flags.set(Cta{}, all ? TileFlags::every_peer : peer, flag);
    }
  }
  if (status && (plan.steps & step_wait) != 0) {
    const TileWait options{Timeout::nanoseconds(plan.timeout_ns), least_count(&plan),
                           first_near(&plan), flags_per_sender(&plan)};
    std::uint32_t tries = 0;
    do {
      status = flags.wait(Cta{}, 0, options.per_sender * plan.lsa_size, options);
    } while (is_retried(plan, status, tries));
    if (status) consume(&plan, member_of(&plan), round);
  }
  conclude(&plan, status.bits());
}

template <std::uint32_t size>
struct Packet {
  std::uint32_t words[size];
};

/// Out of line, because a mailbox repeats its callbacks for each size of team.
__device__ __noinline__ std::uint32_t word_of(const Plan& plan, std::uint32_t round, int sender,
                                              int receiver, std::uint32_t word) {
  return packet_word(&plan, round, blockIdx.x * blockDim.x + threadIdx.x, sender, receiver, word);
}

template <std::uint32_t size>
__global__ void swap_packets(const __grid_constant__ Scene scene) {
  const Plan& plan = scene.plan;
  if (plan.rounds == 0) return;
  const Member member = member_of(&plan);
  const int me = scene.comm.lsa_rank();
  const Timeout timeout = Timeout::nanoseconds(plan.timeout_ns);
  PacketMailbox mailbox(scene.comm, Packets<Packet<size>>{scene.arena + storage_offset, plan.count},
                        member.unit * member.threads + member.thread);
  Status status;
#pragma unroll 1
  for (std::uint32_t step = 0; step < plan.rounds && status; ++step) {
    const std::uint32_t round = plan.first_round + step;
    const auto compose = [&](int receiver) {
      Packet<size> packet;
      for (std::uint32_t i = 0; i < size; ++i)
        packet.words[i] = word_of(plan, round, me, receiver, i);
      return packet;
    };
    int visits = 0;
    std::uint32_t wrong = 0;
    const auto visit = [&](int sender, const Packet<size>& packet) {
      wrong += sender != visits++;
      for (std::uint32_t i = 0; i < size; ++i)
        wrong += packet.words[i] != word_of(plan, round, sender, me, i);
    };
    bool waits = (plan.steps & step_wait) != 0;
    if ((plan.steps & step_arrive) != 0) {
      dawdle(&plan, member, round);
      if (waits && plan.split == 0) {
        status = plan.each != 0 ? mailbox.exchange_each(compose, visit, timeout)
                                : mailbox.exchange(compose(0), visit, timeout);
        waits = false;
      } else {
        status = plan.each != 0 ? mailbox.send_each(compose) : mailbox.send(compose(0));
      }
    }
#pragma unroll 1
    for (std::uint32_t tries = 0; status ? waits : is_retried(plan, status, tries); waits = false)
      status = mailbox.receive(visit, timeout);
    if (status && (plan.steps & step_wait) != 0)
      record_check(&plan, member, wrong + (visits != plan.lsa_size));
  }
  conclude(&plan, status.bits());
}

template <std::size_t position = 0>
Kernel packet_kernel(std::uint32_t words) {
  if constexpr (position == packet_words.size()) {
    return nullptr;
  } else {
    constexpr std::uint32_t size = packet_words[position];
    return words == size ? swap_packets<size> : packet_kernel<position + 1>(words);
  }
}

}  // namespace

Kernel data_kernel(const Plan& plan) {
  return plan.primitive == primitive_flags ? pass_tiles : packet_kernel(plan.words);
}

}  // namespace muster::test::primitives
