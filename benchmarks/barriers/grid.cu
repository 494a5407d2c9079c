// Barriers over more than a CTA, beside the ways to build them from NCCL's.
#include <cooperative_groups.h>

#include <cuda/atomic>
#include <string>

#include "stage.cuh"

namespace muster::bench {
namespace {

/// What cooperative groups' grid sync executes, with no need for a cooperative launch.
__device__ void sync_grid() {
  static __device__ std::uint32_t arrivals;
  constexpr std::uint32_t flip = 1U << 31;
  __syncthreads();
  if (threadIdx.x == 0) {
    const cuda::atomic_ref<std::uint32_t, cuda::thread_scope_device> word(arrivals);
    const std::uint32_t before =
        word.fetch_add(blockIdx.x == 0 ? flip - (gridDim.x - 1) : 1, cuda::memory_order_release);
    while (((word.load(cuda::memory_order_acquire) ^ before) & flip) == 0) {
    }
  }
  __syncthreads();
}

using NcclLsa = ncclLsaBarrierSession<ncclCoopCta>;

/// NCCL's barrier in the first CTA, with `join` on each side.
template <class Join>
__device__ __forceinline__ void between(const Loop& loop, const Stage& stage, Join join) {
  if (blockIdx.x != 0) {
    return pass_on(loop, stage, [&] {
      join();
      join();
      return true;
    });
  }
  NcclLsa barrier(ncclCoopCta{}, stage.nccl, ncclTeamTagLsa{}, 0);
  pass_on(loop, stage, [&] {
    join();
    barrier.sync(ncclCoopCta{}, cuda::memory_order_acq_rel);
    join();
    return true;
  });
}

__global__ void between_grid_syncs(Loop loop, const __grid_constant__ Stage stage) {
  between(loop, stage, [] { sync_grid(); });
}

__global__ void between_cluster_syncs(Loop loop, const __grid_constant__ Stage stage) {
#if __CUDA_ARCH__ >= 900
  between(loop, stage, [] { cooperative_groups::this_cluster().sync(); });
#endif
}

__global__ void in_each_cta(Loop loop, const __grid_constant__ Stage stage) {
  NcclLsa barrier(ncclCoopCta{}, stage.nccl, ncclTeamTagLsa{}, blockIdx.x);
  pass_on(loop, stage, [&] {
    barrier.sync(ncclCoopCta{}, cuda::memory_order_acq_rel);
    sync_grid();
    return true;
  });
}

__global__ void network_between_grid_syncs(Loop loop, const __grid_constant__ Stage stage) {
  const ncclGin gin(stage.nccl, 0);
  pass_on(loop, stage, [&] {
    sync_grid();
    if (blockIdx.x == 0) {
      ncclBarrierSession<ncclCoopCta>(ncclCoopCta{}, ncclTeamTagWorld{}, gin, 0)
          .sync(ncclCoopCta{}, cuda::memory_order_acq_rel, ncclGinFenceLevel::None);
    }
    sync_grid();
    return true;
  });
}

template <bool split, Hierarchy hierarchy = Hierarchy::world>
__global__ void grid(Loop loop, const __grid_constant__ Stage stage) {
  GridBarrier barrier(Cta{}, stage.comm, 0, hierarchy);
  pass_on(loop, stage, [&] {
    if constexpr (split) return barrier.arrive(Fence::none) && barrier.wait(patience());
    return static_cast<bool>(barrier.sync(Fence::none, patience()));
  });
}

__global__ void cluster(Loop loop, const __grid_constant__ Stage stage) {
  LsaBarrier barrier(Cluster(), stage.comm, 0);
  pass_on(loop, stage, [&] { return barrier.sync(patience()); });
}

}  // namespace

void measure_grid(Rig& rig) {
  const Staging staging(rig);
  // All ranks' CTAs must be resident together.
  for (int ctas = 4; ctas <= Rig::barriers && ctas * rig.job.ranks_per_gpu <= 128; ctas *= 4) {
    const auto add = [&](const char* variant, void (*kernel)(Loop, Stage)) {
      staging.add(
          {"grid", std::to_string(ctas) + " CTAs of 256 threads", variant, "us", 1.0 * ctas},
          kernel, {256, ctas});
    };
    if (rig.comm.lsa_size() == rig.job.size) {
      add("NCCL between grid syncs", between_grid_syncs);
      add("NCCL in each CTA, grid sync", in_each_cta);
      add("Muster, LSA team", grid<false, Hierarchy::lsa>);
    } else {
      add("NCCL between grid syncs", network_between_grid_syncs);
    }
    add("Muster", grid<false>);
    add("Muster, arrive and wait", grid<true>);
  }
  rig.time_all();
}

void measure_cluster(Rig& rig) {
  cudaFuncAttributes attributes;
  check(cudaFuncGetAttributes(&attributes, cluster));
  if (attributes.ptxVersion < 90) return;
  const Staging staging(rig);
  for (const int ctas : {2, 4, 8}) {
    const std::string row = std::to_string(ctas) + " CTAs of 256 threads";
    staging.add({"cluster", row, "NCCL between cluster syncs"}, between_cluster_syncs,
                {256, ctas, ctas});
    staging.add({"cluster", row, "Muster"}, cluster, {256, ctas, ctas});
  }
  rig.time_all();
}

}  // namespace muster::bench
