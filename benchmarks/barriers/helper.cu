// How much of a barrier hides behind work between arrive and wait, with a helper warp and without.
#include <string>

#include "stage.cuh"

namespace muster::bench {
namespace {

constexpr int workers = 256;

/// Dependent arithmetic, which the compiler cannot move across a barrier call.
__device__ void work(const Loop& loop) {
  std::uint32_t value = threadIdx.x;
#pragma unroll 1
  for (std::uint32_t step = 0; step < loop.work; ++step) {
    asm volatile("mad.lo.u32 %0, %0, %0, 7; mad.lo.u32 %0, %0, %0, 7;" : "+r"(value)::"memory");
  }
  if (value == 2) *loop.faults = 1;  // no square is 2 - 7
}

__global__ void alone(Loop loop, const __grid_constant__ Stage /*stage*/) {
#pragma unroll 1
  for (std::uint32_t round = 0; round < loop.rounds; ++round) {
    work(loop);
    __syncthreads();
  }
}

__global__ void theirs(Loop loop, const __grid_constant__ Stage stage) {
  ncclLsaBarrierSession<ncclCoopCta> barrier(ncclCoopCta{}, stage.nccl, ncclTeamTagLsa{}, 0);
  pass_on(loop, stage, [&] {
    barrier.arrive(ncclCoopCta{}, cuda::memory_order_release);
    work(loop);
    barrier.wait(ncclCoopCta{}, cuda::memory_order_acquire);
    return true;
  });
}

__global__ void ours(Loop loop, const __grid_constant__ Stage stage) {
  LsaBarrier barrier(Cta{}, stage.comm, 0);
  pass_on(loop, stage, [&] {
    if (const Status status = barrier.arrive(); !status) return status;
    work(loop);
    return barrier.wait(patience());
  });
}

__global__ void helped(Loop loop, const __grid_constant__ Stage stage) {
  HelperWarp helper(stage.comm,
                    {.helper = workers / 32, .first_worker = 0, .workers = workers / 32});
  if (helper.is_helper()) {
    LsaBarrier barrier(Warp{}, stage.comm, 0);
#pragma unroll 1
    for (std::uint32_t round = 0; round < loop.rounds; ++round) {
      if (!helper.serve(barrier, patience())) return;
    }
    return;
  }
  pass_on(loop, stage, [&] {
    if (const Status status = helper.arrive(); !status) return status;
    work(loop);
    return helper.wait();
  });
}

}  // namespace

void measure_helper(Rig& rig) {
  const Staging staging(rig);
  for (const std::uint32_t steps : {40, 80, 120}) {
    rig.loop.work = steps;
    const std::string row = std::to_string(steps) + " steps of work";
    staging.add({"helper", row, "work alone"}, alone, {workers});
    staging.add({"helper", row, "NCCL"}, theirs, {workers});
    staging.add({"helper", row, "Muster"}, ours, {workers});
    staging.add({"helper", row, "Muster, helper warp"}, helped, {workers + 32});
  }
  rig.time_all();
}

}  // namespace muster::bench
