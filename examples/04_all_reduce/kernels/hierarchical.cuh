// For several LSA teams. Each rank reduces one part of its team's inputs, and puts that subtotal to
// the ranks of its rail. It then reduces all teams' subtotals, and writes its team's outputs.
// Subtotals travel in the type that they accumulate in, so halves are rounded only once.
#pragma once

#include "kernels/message.cuh"

namespace all_reduce {

template <class T>
using Subtotal = Pack<Wide<T>, Pack<T>::size>;

/// GIN takes long to compile, so one kernel serves every type and calls `action` with a value of
/// it.
template <class Action>
__device__ __forceinline__ void with_type(Type type, Action action) {
  if (type == Type::float32) return action(float{});
  if (type == Type::float16) return action(__half{});
  if (type == Type::bfloat16) return action(__nv_bfloat16{});
  action(std::int32_t{});
}

static __global__ void __launch_bounds__(max_threads, 1)
    hierarchical(const __grid_constant__ Call call,
                 const __grid_constant__ muster::DeviceComm comm) {
  const int teams = comm.size(muster::Team::rail);
  const int team = comm.rank(muster::Team::rail);
  const Range range = share(call, cta_in_team(comm));
  std::size_t subtotal_bytes = 0;
  with_type(call.type, [&](auto zero) { subtotal_bytes = sizeof(Subtotal<decltype(zero)>); });
  const std::size_t slot_packs = call.slot_bytes / subtotal_bytes;
  const std::uint32_t index = call.first_barrier + blockIdx.x;
  const muster::GinContext context{static_cast<int>(blockIdx.x % comm.gin_contexts())};
  const muster::Gin gin(muster::Cta{}, comm, context);
  muster::wait_for_dependencies();

  std::uint32_t round = call.rounds[blockIdx.x];
  muster::LsaBarrier near(muster::Cta{}, comm, index);
  muster::GinBarrier rail(muster::Cta{}, comm, index, muster::Team::rail, context);
  if (!succeeded(call, near.sync(call.timeout))) return;

  for (std::size_t start = range.begin; start < range.end; start += slot_packs) {
    const unsigned packs = min(slot_packs, range.end - start);
    const muster::Symmetric<char> inbox = slots(call, round++, teams);
    const muster::Symmetric<char> mine = inbox + team * call.slot_bytes;
    with_type(call.type, [&](auto zero) {
      using T = decltype(zero);
#pragma unroll 1
      for (unsigned i = threadIdx.x; i < packs; i += blockDim.x) {
        mine.as<Subtotal<T>>().local()[i] =
            reduce<T>(call.op, team_inputs<T>(call, comm), start + i).template pack<Wide<T>>();
      }
    });

#pragma unroll 1
    for (int step = 1; step < teams; ++step) {
      const int peer = comm.world_rank(muster::Team::rail, (team + step) % teams);
      if (!succeeded(call, gin.put(peer, mine, mine, packs * subtotal_bytes))) return;
    }
    if (!succeeded(call, rail.sync(muster::Fence::put, call.timeout))) return;

    if (threadIdx.x == 0) call.rounds[blockIdx.x] = round;
    with_type(call.type, [&](auto zero) {
      using T = decltype(zero);
      const Sources<Subtotal<T>> subtotals{inbox.local(),
                                           static_cast<std::ptrdiff_t>(call.slot_bytes), teams};
#pragma unroll 1
      for (unsigned i = threadIdx.x; i < packs; i += blockDim.x) {
        store_to_team(call, comm, start + i, reduce<T>(call.op, subtotals, i).pack());
      }
    });
  }

  muster::launch_dependents();
  succeeded(call, near.sync(call.timeout));
}

}  // namespace all_reduce
