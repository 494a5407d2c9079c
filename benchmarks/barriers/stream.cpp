// The stream barrier beside the usual stand-in, a 4-byte all-reduce, both in a graph.
#include "rig.hpp"

namespace muster::bench {

void measure_stream(Rig& rig) {
  const Job& job = rig.job;
  // A float, because NCCL has its symmetric kernels only for those.
  const Buffer<float> word = rig.comm.allocate<float>(2);
  const float one = 1;
  check(cudaMemcpy(word.data(), &one, sizeof one, cudaMemcpyDefault));
  const auto measure = [&](const char* variant, const std::function<void()>& enqueue) {
    rig.report.add({"stream", "in a graph", variant},
                   job.time_in_graph(rig.loop.rounds / 10, enqueue));
  };

  measure("ncclAllReduce", [&] {
    check(
        ncclAllReduce(word.data(), word.data() + 1, 1, ncclFloat32, ncclSum, job.nccl, job.stream));
  });
  measure("Muster", [&] { rig.comm.stream_barrier(job.stream); });
  measure("Muster, dependent launch",
          [&] { rig.comm.stream_barrier(job.stream, {.dependent_launch = true}); });

  float sum = 0;
  check(cudaMemcpy(&sum, word.data() + 1, sizeof sum, cudaMemcpyDefault));
  if (sum != job.size || !rig.comm.stream_status()) fail("a stream barrier or its stand-in failed");
  Job::rendezvous();
}

}  // namespace muster::bench
