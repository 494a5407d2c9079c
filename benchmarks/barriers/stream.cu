// The stream barrier beside the usual stand-in, a 4-byte all-reduce, both in a graph.
#include "muster/flag.cuh"
#include "rig.hpp"

namespace muster::bench {
namespace {

/// Half a barrier, and so a floor for it: a release and a flag, with no wait.
__global__ void raise_only(std::uint32_t* flag) { raise_flag(Thread{}, flag, 1); }

}  // namespace

void measure_stream(Rig& rig) {
  const Job& job = rig.job;
  // A float, because NCCL has its symmetric kernels only for those.
  const Buffer<float> word = rig.comm.allocate<float>(2);
  const float one = 1;
  check(cudaMemcpy(word.data(), &one, sizeof one, cudaMemcpyDefault));
  const auto measure = [&](const char* variant, const std::function<void()>& enqueue) {
    rig.report.add({"stream", "in a graph", variant}, job.time_in_graph(300, enqueue));
  };

  measure("ncclAllReduce", [&] {
    check(
        ncclAllReduce(word.data(), word.data() + 1, 1, ncclFloat32, ncclSum, job.nccl, job.stream));
  });
  measure("Muster", [&] { rig.comm.stream_barrier(job.stream); });
  measure("Muster, dependent launch",
          [&] { rig.comm.stream_barrier(job.stream, {.dependent_launch = true}); });
  measure("launch and release", [&] { raise_only<<<1, 1, 0, job.stream>>>(rig.loop.outgoing); });

  float sum = 0;
  check(cudaMemcpy(&sum, word.data() + 1, sizeof sum, cudaMemcpyDefault));
  if (sum != job.size || !rig.comm.stream_status()) fail("a stream barrier or its stand-in failed");
  Job::rendezvous();
}

}  // namespace muster::bench
