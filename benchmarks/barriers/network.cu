// The GIN and hierarchical barriers beside NCCL's, on the same transport and one context.
#include "loop.cuh"
#include "muster/muster.cuh"
#include "rig.hpp"

namespace muster::bench {
namespace {

constexpr int threads = 128;

template <class Comm>
struct Choice {
  Comm comm;
  Fence fence;
  /// GIN: the rail in place of the world. Hierarchical: NCCL with Muster's guarantee.
  bool variation;
};

/// The check reaches only the LSA team, which a barrier on the rail does not join.
template <class Comm>
__device__ bool checks(const Choice<Comm>& choice, bool on_rail) {
  return threadIdx.x == threads - 1 && !(on_rail && choice.variation);
}

// One kernel serves as both forms: beside a flight over the network, the check is too small to see,
// and both libraries carry it.

__global__ void our_gin(Loop loop, const __grid_constant__ Choice<DeviceComm> choice) {
  GinBarrier barrier(Cta{}, choice.comm, 0, choice.variation ? Team::rail : Team::world);
  run_loop<true>(loop, checks(choice, true), [&] { return barrier.sync(choice.fence); });
}

__global__ void their_gin(Loop loop, const __grid_constant__ Choice<ncclDevComm> choice) {
  const ncclDevComm& comm = choice.comm;
  ncclGinBarrierSession<ncclCoopCta> barrier(
      {}, ncclGin(comm, 0), choice.variation ? ncclTeamRail(comm) : ncclTeamWorld(comm),
      choice.variation ? comm.railGinBarrier : comm.worldGinBarrier, 0);
  run_loop<true>(loop, checks(choice, true), [&] {
    barrier.sync({}, cuda::memory_order_acq_rel, static_cast<ncclGinFenceLevel>(choice.fence));
    return true;
  });
}

__global__ void our_hierarchical(Loop loop, const __grid_constant__ Choice<DeviceComm> choice) {
  Barrier barrier(Cta{}, choice.comm, 0);
  run_loop<true>(loop, checks(choice, false), [&] { return barrier.sync(choice.fence); });
}

__global__ void their_hierarchical(Loop loop, const __grid_constant__ Choice<ncclDevComm> choice) {
  ncclBarrierSession<ncclCoopCta> barrier({}, ncclTeamTagWorld{}, ncclGin(choice.comm, 0), 0);
  run_loop<true>(loop, checks(choice, false), [&] {
    const auto fence = static_cast<ncclGinFenceLevel>(choice.fence);
    if (choice.variation && choice.fence == Fence::none) {
      barrier.ginBarrier().sync({}, cuda::memory_order_acq_rel, fence);
    } else {
      barrier.sync({}, cuda::memory_order_acq_rel, fence);
    }
    if (choice.variation) barrier.lsaBarrier().sync({}, cuda::memory_order_acq_rel);
    return true;
  });
}

}  // namespace

void measure_network(Rig& rig) {
  if (rig.comm.gin() != GinConnections::full)
    fail("the network benchmarks need full GIN connections");
  const auto measure = [&](Figure figure, auto* kernel, const auto& comm, Fence fence,
                           bool variation = false) {
    rig.add(std::move(figure), {kernel, nullptr}, {threads},
            Choice<std::decay_t<decltype(comm)>>{comm, fence, variation});
  };
  const std::pair<std::string, Fence> fences[] = {
      {"no fence", Fence::none}, {"Put", Fence::put}, {"Put and Get", Fence::all}};

  for (const auto& [name, fence] : fences) {
    if (!rig.job.wants("gin")) break;
    for (const bool rail : {false, true}) {
      const std::string row = (rail ? "rail, " : "world, ") + name;
      measure({"gin", row, "NCCL"}, their_gin, rig.nccl, fence, rail);
      measure({"gin", row, "Muster"}, our_gin, rig.comm.device(), fence, rail);
    }
  }
  rig.time_all();
  if (!rig.job.wants("hierarchical")) return;
  for (const auto& [name, fence] : fences) {
    measure({"hierarchical", name, "NCCL"}, their_hierarchical, rig.nccl, fence);
    // NCCL's has no acquire and release between its levels, and its Put fence does not let a rank
    // read what was put to its LSA peers. Its GIN and LSA barriers in a row promise both.
    measure({"hierarchical", name, "NCCL, same guarantee"}, their_hierarchical, rig.nccl, fence,
            true);
    measure({"hierarchical", name, "Muster"}, our_hierarchical, rig.comm.device(), fence);
  }
  measure({"hierarchical", "Put", "Muster, rail puts only"}, our_hierarchical, rig.comm.device(),
          Fence::rail_put);
  rig.time_all();
}

}  // namespace muster::bench
