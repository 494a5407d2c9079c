// The stream barrier beside the usual stand-in, a 4-byte all-reduce, both in a graph.
#include "muster/flag.cuh"
#include "rig.hpp"
#include "support/nccl_peer.hpp"

namespace muster::bench {
namespace {

/// Half a barrier, and so a floor for it: a release and a flag, with no wait.
__global__ void raise_only(std::uint32_t* flag) { raise_flag(Thread{}, flag, 1); }

__global__ void do_nothing() {}

}  // namespace

void measure_stream(Rig& rig) {
  const Job& job = rig.job;
  const auto measure = [&](const std::string& variant, const std::function<void()>& enqueue) {
    rig.report.add({"stream", "in a graph", variant}, job.time_in_graph(300, enqueue));
  };

  // Floats, because NCCL has its symmetric kernels only for those.
  const Buffer<float> buffer =
      rig.comm.allocate<float>(NCCL_WIN_REQUIRED_ALIGNMENT / sizeof(float));
  float* const output = buffer.data() + buffer.size() / 2;
  const float one = 1;
  for (const bool graph_mixing : {true, false}) {
    const NcclPeer nccl(job, buffer.data(), buffer.size(), {.graph_mixing = graph_mixing});
    check(cudaMemcpyAsync(buffer.data(), &one, sizeof one, cudaMemcpyDefault, job.stream));
    check(cudaMemsetAsync(output, 0, sizeof(float), job.stream));
    measure(nccl.variant("ncclAllReduce"), [&] { nccl.enqueue(1); });
    nccl.inspect(1);
    float sum = 0;
    check(cudaMemcpy(&sum, output, sizeof sum, cudaMemcpyDefault));
    if (sum != job.size) fail(nccl.variant("ncclAllReduce") + " gave a wrong sum");
  }

  measure("Muster", [&] { rig.comm.stream_barrier(job.stream); });
  measure("Muster, dependent launch",
          [&] { rig.comm.stream_barrier(job.stream, {.dependent_launch = true}); });
  measure("Muster, kernel-boundary order",
          [&] { rig.comm.stream_barrier(job.stream, {.order = Order::kernel_boundary}); });
  measure("Muster, both", [&] {
    rig.comm.stream_barrier(job.stream,
                            {.dependent_launch = true, .order = Order::kernel_boundary});
  });
  measure("launch alone", [&] { do_nothing<<<1, 1, 0, job.stream>>>(); });
  measure("launch and release", [&] { raise_only<<<1, 1, 0, job.stream>>>(rig.loop.outgoing); });

  if (!rig.comm.stream_status()) fail("a stream barrier failed");
  Job::rendezvous();
}

}  // namespace muster::bench
