#include "rig.hpp"

#include <array>
#include <utility>

namespace muster::bench {
namespace {

/// The figures that are timed again with statistics off and on, and their rows in that table.
constexpr std::array<std::array<const char*, 4>, 8> with_statistics{{
    {"coops", "CTA, 256 threads", "Muster", "LSA barrier"},
    {"tags", "256 threads", "Muster, tagged", "tagged"},
    {"bitcode", "512 threads", "Muster bitcode", "through bitcode"},
    {"grid", "16 CTAs of 256 threads", "Muster", "grid barrier"},
    {"packets", "32 threads, 8 bytes", "Muster", "mailbox"},
    {"packets", "256 threads, 12 bytes", "Muster", "packets"},
    {"gin", "world, Put and Get", "Muster", "GIN barrier"},
    {"hierarchical", "Put and Get", "Muster", "hierarchical barrier"},
}};

}  // namespace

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

void Rig::add_case(const Case& added) {
  if (added.kernels.checked != nullptr) added.run(added.kernels.checked);
  added.run(added.kernels.timed);  // warms up
  require_no_faults(added.figure);
  cases_.push_back(added);
  for (const auto& [group, row, variant, title] : with_statistics) {
    const Figure& figure = added.figure;
    if (job.wants("statistics") && figure.group == group && figure.row == row &&
        figure.variant == variant) {
      add_with_statistics(added, title);
    }
  }
}

void Rig::add_with_statistics(const Case& plain, const char* title) {
  for (const bool on : {false, true}) {
    const auto run = [this, on, run_plain = plain.run](const void* kernel) {
      comm.clear_statistics();
      comm.enable_statistics(on);
      const double time = run_plain(kernel);
      comm.enable_statistics(false);
      if (comm.statistics().empty() == on) fail("statistics did not follow their switch");
      return time;
    };
    if (plain.kernels.checked != nullptr) run(plain.kernels.checked);
    cases_.push_back(
        {{"statistics", title, on ? "Muster, on" : "Muster, off"}, plain.kernels, run});
  }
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
