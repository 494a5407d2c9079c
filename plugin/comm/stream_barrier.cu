#include "stream_barrier.hpp"

#include <algorithm>
#include <atomic>

#include "muster/coop.cuh"
#include "muster/dependent_launch.cuh"
#include "muster/detail/nccl.cuh"
#include "muster/detail/session.hpp"

namespace muster::host {
namespace {

struct Request {
  Order order;
  Fence fence;
  bool retry;
  bool dependent_launch;
  Timeout timeout;
  muster_status_t* status;
  muster_status_t* first_failure;
  std::uint32_t* skipped;
};

struct FlagList {
  int count;
  muster_flags_t ranges[MUSTER_MAX_FLAG_RANGES];

  __device__ void reset() const {
    for (int range = 0; range < count; ++range) {
      const auto [words, size] = ranges[range];
      for (std::size_t word = threadIdx.x; word < size; word += blockDim.x) words[word] = 0;
    }
  }
};

/// A stream barrier's two rounds, worked out on the host.
template <class View>
struct Rounds {
  View first;
  View second;
};

__device__ void start(const Request& request) {
  wait_for_dependencies();
  if (request.dependent_launch) launch_dependents();
}

/// A barrier that is queued behind one that timed out is refused. Where the timeout hides that from
/// the caller, this rank has fallen behind its peers unawares, so the barrier counts as skipped.
__device__ void report(const Request& request, Status status) {
  if (threadIdx.x != 0) return;
  if (request.status != nullptr) *request.status = status.bits();
  if (status) return;
  if (detail::Gpu::load_relaxed(request.first_failure) == 0) {
    detail::Gpu::store_relaxed(request.first_failure, status.bits());
  } else if (status == StatusCode::bad_argument && !request.retry && request.status == nullptr) {
    ++*request.skipped;
  }
}

/// Flags are zeroed between two rounds. With only the second, a late peer could still be setting
/// them. Each round has an index of its own, so that a retry can tell which one timed out.
template <class Open>
__device__ Status run(const Request& request, const FlagList& flags, Open open) {
  // The round stays open, so that no later barrier pairs with one of the peers' earlier ones.
  if (const std::uint32_t skipped = *request.skipped; request.retry && skipped != 0) {
    return detail::fail<detail::Gpu>(Cta{}, open(0).site(), refuse(detail::Refusal::skipped), {},
                                     skipped);
  }
  // A round that is still open refuses anything but a retry.
  const bool in_second = detail::Session(Cta{}, open(1)).open();
  const int rounds = in_second || flags.count > 0 ? 2 : 1;
  Status status;
  bool retry = request.retry;
#pragma unroll 1
  for (int round = in_second ? 1 : 0; round < rounds && status; ++round, retry = false) {
    const detail::Session session(Cta{}, open(round));
    const Order order = round == 0 ? request.order : Order::acq_rel;  // which releases the zeros
    status = retry ? session.wait(Order::acq_rel, request.timeout)
                   : session.sync(order, request.fence, request.timeout);
    if (status && round == 0) flags.reset();
  }
  return status;
}

/// The first round, which also counts as open while the second is.
struct OnlyRound : detail::GpuLsaProtocol {
  const std::uint32_t* second_note;

  __device__ const OnlyRound& local() const { return *this; }
  __device__ detail::State load() const {
    const detail::State first = detail::GpuLsaProtocol::load();
    return {first.epoch, detail::Round(first.round.bits() | Machine::load_own(second_note))};
  }
};

/// The usual launch: one warp, one round, and few parameters.
template <Order order>
__global__ void plain_stream_barrier(Request request, detail::LsaView view,
                                     const std::uint32_t* second_note) {
  start(request);
  const detail::Session session(Warp{}, OnlyRound{detail::GpuLsaProtocol(view), second_note});
  report(request, session.sync(order, Fence::none, request.timeout));
}

__global__ void lsa_stream_barrier(Request request, const __grid_constant__ FlagList flags,
                                   Rounds<detail::LsaView> views) {
  start(request);
  report(request, run(request, flags, [&](int round) {
           detail::LsaView view = views.first;
           if (round == 1) view = views.second;
           return detail::GpuLsaProtocol{view};
         }));
}

__global__ void network_stream_barrier(
    Request request, const __grid_constant__ FlagList flags,
    const __grid_constant__ Rounds<detail::HierarchicalView> views,
    const __grid_constant__ ncclDevComm nccl) {
  start(request);
  report(request, run(request, flags, [&](int round) {
           return detail::GpuHierarchicalProtocol(detail::NcclNetwork(nccl),
                                                  round == 0 ? views.first : views.second);
         }));
}

/// Returns the architecture that the kernel's source was compiled for.
template <class Kernel>
int load(Kernel kernel) {
  cudaFuncAttributes attributes;
  check(cudaFuncGetAttributes(&attributes, kernel),
        "load the stream barrier (was libmuster built for this GPU's architecture?)");
  return attributes.ptxVersion;
}

bool is_aligned(const std::uint32_t* word) {
  return reinterpret_cast<std::uintptr_t>(word) % sizeof *word == 0;
}

void require_valid(const muster_stream_options_t& options, std::uint32_t indices) {
  require(options.index < indices, "stream barrier ", options.index,
          " does not exist: stream_barriers is ", indices);
  require(detail::Round::is_fence(Fence{options.fence}), options.fence, " is not a fence");
  require(options.order == MUSTER_ORDER_ACQ_REL || options.order == MUSTER_ORDER_KERNEL_BOUNDARY,
          "order is ", options.order, ", but a stream barrier takes acq_rel or kernel_boundary");
  require(options.reset_count <= MUSTER_MAX_FLAG_RANGES, "reset has ", options.reset_count,
          " ranges, but may have ", int{MUSTER_MAX_FLAG_RANGES});
  require(options.reset != nullptr || options.reset_count == 0,
          "reset is null, but its count is not 0");
  require(is_aligned(options.status), "status is not aligned to 4 bytes");
  for (std::size_t i = 0; i < options.reset_count; ++i) {
    const auto [words, count] = options.reset[i];
    require(count == 0 || (words != nullptr && is_aligned(words)), "range ", i,
            " of reset is null or not aligned to 4 bytes");
    require(count < std::size_t{1} << 46, "range ", i, " of reset has ", count,
            " words, which is more than any GPU");
  }
}

}  // namespace

StreamBarrier::StreamBarrier() : first_failure_(make_pinned<muster_status_t>()) {
  load(plain_stream_barrier<Order::acq_rel>);
  load(plain_stream_barrier<Order::kernel_boundary>);
  load(lsa_stream_barrier);
  has_dependent_launch_ = load(network_stream_barrier) >= 90;
}

void StreamBarrier::connect(const detail::Commons& commons, const detail::HierarchyRecord& storage,
                            const ncclDevComm& nccl, bool serves_put_fence) {
  commons_ = commons;
  storage_ = storage;
  nccl_ = nccl;
  serves_put_fence_ = serves_put_fence;
}

void StreamBarrier::enqueue(cudaStream_t stream, const muster_stream_options_t& options) const {
  require_valid(options, storage_.inner.lsa_barriers / 2);
  const bool has_gin = commons_.topology.gin_contexts > 0;
  const Fence fence{options.fence};
  if (!has_gin && storage_.outer.size > 1) {
    throw Failure(MUSTER_ERROR_UNSUPPORTED,
                  "a stream barrier across LSA teams needs GIN: attach with it");
  }
  if (has_gin && detail::fences_puts(fence) && !serves_put_fence_) {
    throw Failure(MUSTER_ERROR_UNSUPPORTED,
                  "the Put fence needs gin_strong_signals: pass another fence");
  }

  const auto view_of = [&](std::uint32_t round) {
    const auto site = [&](std::uint32_t index) {
      return commons_.site(detail::WaitKind::stream, 0, index);
    };
    return detail::hierarchical_view(commons_, storage_, site(2 * options.index + round),
                                     GinContext::all)
        .reported_as(site(options.index));
  };
  const Rounds<detail::HierarchicalView> views{view_of(0), view_of(1)};
  const Request request{static_cast<Order>(options.order),
                        fence,
                        options.retry != 0,
                        options.dependent_launch != 0,
                        Timeout::nanoseconds(options.timeout_ns),
                        options.status,
                        first_failure_.get(),
                        views.first.inner.epoch + detail::LsaRecord::skipped_word};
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
  // A retry resumes the round with the fence that it began with, whichever it names.
  if (has_gin && (storage_.outer.size > 1 || fence != Fence::none || request.retry)) {
    result = cudaLaunchKernelEx(&launch, network_stream_barrier, request, flags, views, nccl_);
  } else if (flags.count > 0 || request.retry) {
    result = cudaLaunchKernelEx(&launch, lsa_stream_barrier, request, flags,
                                Rounds<detail::LsaView>{views.first.inner, views.second.inner});
  } else {
    launch.blockDim = 32;
    const auto kernel = request.order == Order::acq_rel
                            ? plain_stream_barrier<Order::acq_rel>
                            : plain_stream_barrier<Order::kernel_boundary>;
    result =
        cudaLaunchKernelEx(&launch, kernel, request, views.first.inner, views.second.inner.note);
  }
  check(result, "launch the stream barrier");
}

muster_status_t StreamBarrier::take_status() const {
  return std::atomic_ref(*first_failure_).exchange(0);
}

}  // namespace muster::host
