#include "rig.hpp"

#include <utility>

namespace muster::bench {

Rig::Rig(const Job& own_job, Report& own_report)
    : job(own_job),
      report(own_report),
      comm(job.nccl, {.barriers = barriers}),
      words_(comm.allocate<std::uint32_t>(2 * barriers + 1)) {
  ncclDevCommRequirements requirements = NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER;
  requirements.lsaBarrierCount = barriers;
  if (comm.gin() == GinConnections::full) {
    requirements.ginConnectionType = NCCL_GIN_CONNECTION_FULL;
    requirements.ginContextCount = 1;
    requirements.barrierCount = requirements.railGinBarrierCount =
        requirements.worldGinBarrierCount = 1;
  }
  check(ncclDevCommCreate(job.nccl, &requirements, &nccl));
  loop = {.rounds = comm.gin() == GinConnections::none ? 5000U : 500U,
          .outgoing = words_.device().peer((comm.lsa_rank() + 1) % comm.lsa_size()),
          .incoming = words_.device().local(),
          .faults = words_.data() + 2 * barriers};
}

Rig::~Rig() {
  Job::rendezvous();
  ncclDevCommDestroy(job.nccl, &nccl);
}

void Rig::measure_untyped(Figure figure, Kernels kernels, Shape shape, void* argument) {
  const auto run = [&](const void* kernel) {
    std::array arguments{static_cast<void*>(&loop), argument};
    return job.time([&] {
      check(cudaLaunchKernel(kernel, shape.ctas, shape.threads, arguments.data(), 0, job.stream));
    });
  };
  if (kernels.checked != nullptr) run(kernels.checked);
  std::vector<double> samples = job.repeat([&] { return run(kernels.timed) / loop.rounds; });

  std::uint32_t faults = 0;
  check(cudaMemcpy(&faults, loop.faults, sizeof faults, cudaMemcpyDefault));
  if (faults != 0)
    fail("wrong data or a failed barrier in " + figure.group + ", " + figure.row + ", " +
         figure.variant);
  report.add(std::move(figure), std::move(samples));
}

}  // namespace muster::bench
