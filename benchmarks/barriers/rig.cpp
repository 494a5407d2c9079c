#include "rig.hpp"

#include <array>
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
  loop = {.rounds = comm.gin() == GinConnections::none ? 5000U : 1000U,
          .outgoing = words_.device().peer((comm.lsa_rank() + 1) % comm.lsa_size()),
          .incoming = words_.device().local(),
          .faults = words_.data() + 2 * barriers};
}

Rig::~Rig() {
  Job::rendezvous();
  ncclDevCommDestroy(job.nccl, &nccl);
}

void Rig::add_case(Case added) {
  if (added.kernels.checked != nullptr) added.run(added.kernels.checked);
  added.run(added.kernels.timed);  // warms up
  require_no_faults(added.figure);
  cases_.push_back(std::move(added));
}

void Rig::time_all() {
  for (int sample = 0; sample < job.options.samples; ++sample) {
    for (Case& timed : cases_) {
      timed.samples.push_back(timed.run(timed.kernels.timed));
      require_no_faults(timed.figure);
    }
  }
  for (Case& timed : cases_) report.add(std::move(timed.figure), std::move(timed.samples));
  cases_.clear();
  Job::rendezvous();
}

double Rig::time(const void* kernel, Shape shape, Loop rounds, void* argument) const {
  std::array arguments{static_cast<void*>(&rounds), argument};
  cudaLaunchAttribute cluster{.id = cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {static_cast<unsigned>(shape.cluster), 1, 1};
  const cudaLaunchConfig_t launch{.gridDim = dim3(shape.ctas),
                                  .blockDim = dim3(shape.threads),
                                  .stream = job.stream,
                                  .attrs = &cluster,
                                  .numAttrs = shape.cluster > 0 ? 1U : 0U};
  const double elapsed =
      job.time([&] { check(cudaLaunchKernelExC(&launch, kernel, arguments.data())); });
  return elapsed / rounds.rounds;
}

void Rig::require_no_faults(const Figure& figure) const {
  std::uint32_t faults = 0;
  check(cudaMemcpy(&faults, loop.faults, sizeof faults, cudaMemcpyDefault));
  if (faults != 0) {
    fail("wrong data or a failed barrier in " + figure.group + ", " + figure.row + ", " +
         figure.variant);
  }
}

}  // namespace muster::bench
