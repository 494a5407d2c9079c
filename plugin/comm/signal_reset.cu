#include "signal_reset.hpp"

#include <algorithm>

#include "muster/coop.cuh"
#include "muster/detail/nccl.cuh"

namespace muster::host {
namespace {

using detail::Gpu;

constexpr unsigned threads = 128;
constexpr unsigned most_ctas = 64;

/// A strong signal lands after all that its sender posted before it on that context, and a weak one
/// after what it has flushed. The signal only ever counts up, so that a drain which was aborted
/// does not spoil the next.
__global__ void drain_network(const __grid_constant__ ncclDevComm nccl, int contexts,
                              std::uint32_t signal, std::uint32_t drains,
                              detail::MonitorPage* monitor) {
  const detail::NcclNetwork network(nccl);
  const detail::Members connected = network.connected();
  const detail::Deadline<Gpu> never(Timeout{});
  const Cta cta;
  // This also lets this rank's gets land. If it is aborted, the host fails the reset on all ranks.
  detail::drain(cta, network, {0, contexts}, monitor, never);
  cta.sync();
  for (int item = cta.rank(); item < contexts * connected.size; item += cta.size()) {
    const int rank = connected.world_rank(item % connected.size);
    network.channel(item / connected.size).signal(rank, signal);
  }
  cta.sync();

  const std::uint32_t goal = drains * connected.size;
  for (int context = cta.rank(); context < contexts; context += cta.size()) {
    const detail::NcclSignal count = network.channel(context).find(signal);
    const auto raised = [&] { return detail::signal_reached(count.poll(true), goal); };
    const detail::Label label{detail::WaitKind::signal, static_cast<std::uint32_t>(context),
                              signal};
    detail::SingleRoll<decltype(raised)> roll{raised, true, {monitor, nullptr, label}, -1, goal};
    if (!detail::spin(detail::Alone{}, roll, never)) return;
  }
}

__global__ void clear_signals(const __grid_constant__ ncclDevComm nccl, std::uint32_t spared) {
  const auto signals = static_cast<std::uint32_t>(nccl.ginSignalCount);
  const ncclGin gin(nccl, static_cast<int>(blockIdx.y));
  for (std::uint32_t signal = blockIdx.x * blockDim.x + threadIdx.x; signal < signals;
       signal += gridDim.x * blockDim.x) {
    if (signal != spared) gin.resetSignal(signal);
  }
}

}  // namespace

SignalReset::SignalReset(std::uint32_t signal, int contexts)
    : signal_(signal), contexts_(contexts) {
  const char* action = "load a kernel (was libmuster built for this GPU's architecture?)";
  cudaFuncAttributes attributes;
  check(cudaFuncGetAttributes(&attributes, drain_network), action);
  check(cudaFuncGetAttributes(&attributes, clear_signals), action);
}

void SignalReset::drain(cudaStream_t stream, const ncclDevComm& nccl,
                        detail::MonitorPage* monitor) {
  const char* action = "empty the network";
  const cudaLaunchConfig_t launch{.gridDim = 1, .blockDim = threads, .stream = stream};
  check(cudaLaunchKernelEx(&launch, drain_network, nccl, contexts_, signal_, ++drains_, monitor),
        action);
  check(cudaStreamSynchronize(stream), action);
}

void SignalReset::clear(cudaStream_t stream, const ncclDevComm& nccl) const {
  const unsigned ctas = std::min(most_ctas, (nccl.ginSignalCount + threads - 1) / threads);
  const cudaLaunchConfig_t launch{
      .gridDim = {ctas, static_cast<unsigned>(contexts_)}, .blockDim = threads, .stream = stream};
  check(cudaLaunchKernelEx(&launch, clear_signals, nccl, signal_), "zero GIN's signals");
}

}  // namespace muster::host
