#include "stream_barrier.hpp"

#include <algorithm>
#include <atomic>

#include "muster/coop.cuh"
#include "muster/dependent_launch.cuh"
#include "muster/detail/nccl.cuh"

namespace muster::host {
namespace {

struct Request {
  detail::Topology topology;
  detail::HierarchyRecord storage;
  std::uint32_t index;
  Fence fence;
  Timeout timeout;
  bool retry;
  muster_status_t* status;
  muster_status_t* first_failure;
};

struct FlagList {
  int count;
  muster_flags_t ranges[MUSTER_MAX_FLAG_RANGES];

  __device__ int rounds() const { return count > 0 ? 2 : 1; }
  __device__ void reset() const {
    for (int range = 0; range < count; ++range) {
      const auto [words, size] = ranges[range];
      for (std::size_t word = threadIdx.x; word < size; word += blockDim.x) words[word] = 0;
    }
  }
};

/// Keeps the usual launch small.
struct NoFlags {
  __device__ static int rounds() { return 1; }
  __device__ static void reset() {}
};

/// Flags are zeroed between two rounds. With only the second, a late peer could still be setting
/// them. Each round has an index of its own, so that a retry can tell which one timed out.
template <class Flags, class Open>
__device__ void run(const Request& request, const Flags& flags, Open open) {
  wait_for_dependencies();
  launch_dependents();
  Status status = StatusCode::bad_argument;
  bool retry = request.retry;
#pragma unroll 1
  for (int round = 0; round < flags.rounds(); ++round) {
    detail::Session session(Cta{}, open(2 * request.index + round));
    if (retry && !session.in_round()) continue;
    status = retry ? session.wait(Order::acq_rel, request.timeout)
                   : session.sync(Order::acq_rel, request.fence, request.timeout);
    if (!status) break;
    retry = false;
    if (round == 0) flags.reset();
  }
  if (threadIdx.x != 0) return;
  if (request.status != nullptr) *request.status = status.bits();
  if (!status && detail::Gpu::load_relaxed(request.first_failure) == 0) {
    detail::Gpu::store_relaxed(request.first_failure, status.bits());
  }
}

__device__ detail::Label storage_label(std::uint32_t index) {
  return {detail::WaitKind::stream, 0, index};
}

template <class Flags>
__global__ void lsa_stream_barrier(const __grid_constant__ Request request,
                                   const __grid_constant__ Flags flags) {
  run(request, flags, [&](std::uint32_t index) {
    detail::LsaView view =
        detail::lsa_view(request.topology, request.storage.inner, storage_label(index));
    view.label.index = request.index;
    return detail::GpuLsaProtocol(view);
  });
}

__global__ void network_stream_barrier(const __grid_constant__ Request request,
                                       const __grid_constant__ FlagList flags,
                                       const __grid_constant__ ncclDevComm nccl) {
  run(request, flags, [&](std::uint32_t index) {
    detail::HierarchicalView view = detail::hierarchical_view(
        request.topology, request.storage, storage_label(index), GinContext::all);
    view.inner.label.index = view.outer.label.index = view.senders.label.index = request.index;
    return detail::GpuHierarchicalProtocol(detail::NcclNetwork(nccl), view);
  });
}

/// Returns the architecture that the kernel's source was compiled for.
template <class Kernel>
int load(Kernel kernel) {
  cudaFuncAttributes attributes;
  check(cudaFuncGetAttributes(&attributes, kernel),
        "load the stream barrier (was libmuster built for this GPU's architecture?)");
  return attributes.ptxVersion;
}

void require_valid(const muster_stream_options_t& options, std::uint32_t indices) {
  require_initialized(options, "MUSTER_STREAM_OPTIONS_INITIALIZER");
  require(options.index < indices, "stream barrier ", options.index,
          " does not exist: stream_barriers is ", indices);
  require(detail::Round::is_fence(Fence{options.fence}), options.fence, " is not a fence");
  require(options.reset_count <= MUSTER_MAX_FLAG_RANGES, "reset has ", options.reset_count,
          " ranges, but may have ", int{MUSTER_MAX_FLAG_RANGES});
  require(options.reset != nullptr || options.reset_count == 0,
          "reset is null, but its count is not 0");
  for (std::size_t i = 0; i < options.reset_count; ++i) {
    const auto [words, count] = options.reset[i];
    require(count == 0 ||
                (words != nullptr && reinterpret_cast<std::uintptr_t>(words) % sizeof *words == 0),
            "range ", i, " of reset is null or not aligned to 4 bytes");
  }
}

}  // namespace

StreamBarrier::StreamBarrier() : first_failure_(make_pinned<muster_status_t>()) {
  load(lsa_stream_barrier<NoFlags>);
  load(lsa_stream_barrier<FlagList>);
  has_dependent_launch_ = load(network_stream_barrier) >= 90;
}

void StreamBarrier::connect(const detail::Topology& topology,
                            const detail::HierarchyRecord& storage, const ncclDevComm& nccl) {
  topology_ = topology;
  storage_ = storage;
  nccl_ = nccl;
}

void StreamBarrier::enqueue(cudaStream_t stream, const muster_stream_options_t* given) const {
  const muster_stream_options_t defaults = MUSTER_STREAM_OPTIONS_INITIALIZER;
  const muster_stream_options_t& options = given != nullptr ? *given : defaults;
  require_valid(options, storage_.inner.lsa_barriers / 2);
  const bool has_gin = topology_.gin_contexts > 0;
  const Fence fence{options.fence};
  if (!has_gin && storage_.outer.size > 1) {
    throw Failure(MUSTER_ERROR_UNSUPPORTED,
                  "a stream barrier across LSA teams needs GIN: attach with it");
  }
  if (has_gin && detail::fences_puts(fence) && !nccl_.ginStrongLegacySignals) {
    throw Failure(MUSTER_ERROR_UNSUPPORTED,
                  "the Put fence needs gin_strong_signals: pass another fence");
  }

  const Request request{topology_,
                        storage_,
                        options.index,
                        fence,
                        Timeout::nanoseconds(options.timeout_ns),
                        options.retry != 0,
                        options.status,
                        first_failure_.get()};
  FlagList flags{static_cast<int>(options.reset_count)};
  std::copy_n(options.reset, options.reset_count, flags.ranges);

  cudaLaunchAttribute overlap{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t launch{
      .gridDim = 1,
      .blockDim = 128,
      .stream = stream,
      .attrs = &overlap,
      .numAttrs = options.dependent_launch != 0 && has_dependent_launch_ ? 1U : 0U};
  cudaError_t result = cudaSuccess;
  if (has_gin && (storage_.outer.size > 1 || fence != Fence::none)) {
    result = cudaLaunchKernelEx(&launch, network_stream_barrier, request, flags, nccl_);
  } else if (flags.count > 0) {
    result = cudaLaunchKernelEx(&launch, lsa_stream_barrier<FlagList>, request, flags);
  } else {
    launch.blockDim = std::clamp(storage_.inner.size, 32, 128);
    result = cudaLaunchKernelEx(&launch, lsa_stream_barrier<NoFlags>, request, NoFlags{});
  }
  check(result, "launch the stream barrier");
}

muster_status_t StreamBarrier::take_status() const {
  return std::atomic_ref(*first_failure_).exchange(0);
}

}  // namespace muster::host
