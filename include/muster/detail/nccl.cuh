// The one file that knows NCCL's device-side layouts and how its versions differ.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstring>

#include "muster/detail/checked.hpp"
#include "muster/detail/gin_signal.hpp"
#include "muster/detail/nccl_headers.hpp"
#include "muster/detail/ptx.cuh"
#include "muster/detail/tag_protocol.hpp"

#include "muster/detail/prologue.hpp"

namespace muster::detail {

#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 31, 0)
MUSTER_DEVICE int gin_stride(const ncclDevComm& comm) { return max(comm.ginContextStride, 1); }
MUSTER_DEVICE ncclGinBarrierHandle connected_handle(const ncclDevComm& comm) {
  return comm.hybridDenseGinBarrier;
}
#else
MUSTER_DEVICE int gin_stride(const ncclDevComm& comm) {
  return comm.ginContextsRailed ? comm.lsaSize : 1;
}
MUSTER_DEVICE ncclGinBarrierHandle connected_handle(const ncclDevComm& comm) {
  return comm.hybridWorldGinBarrier;
}
#endif

#if NCCL_VERSION_CODE > NCCL_VERSION(2, 32, 3)
/// Whether a GIN barrier's handle has a signal for each sender. Where signals are scarce (EFA),
/// NCCL gives an index only two, which count all senders together.
MUSTER_DEVICE bool has_signal_per_sender(const ncclDevComm& comm) {
  // Without a context there is no backend to ask.
  return comm.ginContextCount == 0 ||
         ncclGin(comm, 0)._barrierOptions() == NCCL_GIN_BARRIER_DEFAULT;
}
MUSTER_DEVICE int signals_per_index(ncclTeam team) {
  return ncclGinBarrierSlots(NCCL_GIN_BARRIER_DEFAULT, team.nRanks);
}
#else
MUSTER_DEVICE bool has_signal_per_sender(const ncclDevComm& /*comm*/) { return true; }
MUSTER_DEVICE int signals_per_index(ncclTeam team) { return team.nRanks; }
#endif

#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 32, 0)
/// NCCL counts cycles. At 2 a nanosecond, a slower clock stretches the limit by the same factor.
MUSTER_DEVICE std::uint64_t cycles_left(const Deadline<Gpu>& deadline) {
  return deadline.limited() ? 2 * deadline.nanoseconds_left() : ~0ULL;
}
#endif

// EFA's backend has only weak signals, of 31 bits, and its flushAsync and wait do nothing. The
// others keep that pair: it names a late peer, and the proxy's timed flush leaves gets invisible.
#if defined(NCCL_GIN_EFA_GDA_ENABLE) && NCCL_GIN_EFA_GDA_ENABLE
MUSTER_DEVICE bool is_efa(int backend) { return backend == NCCL_NET_DEVICE_GIN_EFA_GDA; }

/// False on a timeout.
MUSTER_DEVICE bool flush_efa(const ncclDevComm& comm, int context,
                             [[maybe_unused]] const Deadline<Gpu>& deadline) {
  const ncclGin_BackendMask<1U << NCCL_NET_DEVICE_GIN_EFA_GDA> gin(comm, context);
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 32, 0)
  if (deadline.limited()) {
    return gin.flush(ncclCoopThread{}, cuda::memory_order_acquire, ncclGin_None{},
                     cycles_left(deadline)) == ncclSuccess;
  }
#endif
  gin.flush(ncclCoopThread{});
  return true;
}
#else
MUSTER_DEVICE bool is_efa(int /*backend*/) { return false; }
MUSTER_DEVICE bool flush_efa(const ncclDevComm& /*comm*/, int /*context*/,
                             const Deadline<Gpu>& /*deadline*/) {
  __builtin_unreachable();
}
#endif

/// Asked so, the answer lets the compiler drop the other backends from the calls that follow.
MUSTER_DEVICE bool is_efa(const ncclGin& gin) { return is_efa(gin._ginBackend); }

/// Whether these headers have device code for the backend. Attaching has asked that already, but
/// nobody has for a communicator of the caller's own.
MUSTER_DEVICE bool knows_backend(const ncclDevComm& comm) {
  const unsigned backend = comm.ginNetDeviceTypes[0];
  return backend < 32 && (NCCL_GIN_BACKEND_MASK_ALL >> backend & 1) != 0;
}

/// The ranks that this rank's GIN contexts reach.
MUSTER_DEVICE ncclTeam connected_team(const ncclDevComm& comm) {
  const int stride = gin_stride(comm);
  if (stride == 1) return ncclTeamWorld(comm);
  return {comm.nRanks / stride, comm.rank / stride, stride};
}

MUSTER_DEVICE Members members_of(const ncclDevComm& comm, ncclTeam team) {
  return strided_members(team.nRanks, team.rank, team.stride, comm.rank);
}

static_assert(offsetof(ncclWindow_vidmem, winHost) == 0, "WindowMark takes this field's place");

/// ncclGetLsaPointer, with the caller's way to read what no kernel changes.
template <class Read>
MUSTER_DEVICE char* lsa_copy(ncclWindow_t window, std::size_t offset, int lsa_rank, Read read) {
  const std::int64_t stride = std::int64_t{read(window->stride4G)} << 32;
  return read(window->lsaFlatBase) + lsa_rank * stride + offset;
}

/// For checked builds. NCCL keeps a closed window's record until its communicator ends.
MUSTER_DEVICE bool is_closed(ncclWindow_t window, std::uint32_t serial) {
  return window != nullptr &&
         WindowMark{reinterpret_cast<std::uintptr_t>(window->winHost)}.has_closed(serial);
}

/// For checked builds, where an address is asked for: there is no status, and no monitor to tell.
MUSTER_DEVICE void trap_if_closed(ncclWindow_t window, std::uint32_t serial) {
  if (!is_closed(window, serial)) return;
  const std::uint32_t lanes = __activemask();
  const int thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  if (thread % 32 == __ffs(static_cast<int>(lanes)) - 1) {
    printf("muster: a kernel asked for an address in a buffer that has been closed (window %p)\n",
           static_cast<void*>(window));
  }
  __syncwarp(lanes);
  __trap();
}

/// For checked builds. NCCL's table has each open window of the communicator, with this rank's
/// size.
MUSTER_DEVICE Trespass find_trespass(const ncclDevComm& comm, ncclWindow_t window,
                                     std::uint32_t serial, std::size_t offset, std::size_t count,
                                     std::size_t element) {
  if (window == nullptr) return {Refusal::address};
  MUSTER_ROLLED
  for (const auto* table = comm.windowTable; table != nullptr; table = table->next) {
    MUSTER_ROLLED
    for (const auto& entry : table->entries) {
      if (entry.window != window) continue;
      if (is_closed(window, serial)) return {Refusal::closed_buffer};
      return Trespass::of(offset, count, element, entry.size);
    }
  }
  return {Refusal::closed_buffer};
}

/// A signal's address, and its count at the last reset. NCCL's readSignal looks both up each time.
struct NcclSignal {
  ncclGinOffsetPtr place;

  MUSTER_DEVICE std::uint64_t read(bool acquire) const {
    const cuda::atomic_ref<std::uint64_t, cuda::thread_scope_system> count(*place.ptr);
    if (Gpu::polls_acquire && acquire) return count.load(cuda::memory_order_acquire) - place.offset;
    return count.load(cuda::memory_order_relaxed) - place.offset;
  }

  MUSTER_DEVICE std::uint32_t poll(bool acquire) const {
    return static_cast<std::uint32_t>(read(acquire));
  }
};

struct NcclChannel {
  using Signal = NcclSignal;

  ncclGin gin;

  /// The last acquire has emptied the L1 cache.
  MUSTER_DEVICE std::uint32_t warm_up() const {
#if NCCL_GIN_PROXY_ENABLE
    if (gin._ginBackend == NCCL_NET_DEVICE_GIN_PROXY) {
      const ncclGinCtx context = gin._makeCtx();
      const auto& proxy =
          static_cast<const ncclGinProxyGpuCtx_t*>(context.handle)[context.contextId];
      return Gpu::load_own(&proxy.queueSize);
    }
#endif
    return 0;
  }

  /// The caller has released what it needs to, so NCCL is told to add no fence.
  MUSTER_BULKY void signal(int world_rank, std::uint32_t signal) const {
    gin.signal(ncclTeamWorld(gin.comm), world_rank, ncclGin_SignalInc{signal}, ncclCoopThread{},
               ncclGin_None{}, cuda::thread_scope_system);
  }

  template <class Word>
  MUSTER_BULKY void put(int world_rank, void* window, std::size_t offset, Word word) const {
    gin.putValue(ncclTeamWorld(gin.comm), world_rank, static_cast<ncclWindow_t>(window), offset,
                 word, ncclGin_None{}, ncclCoopThread{}, ncclGin_None{}, cuda::thread_scope_system);
  }

  MUSTER_DEVICE Signal find(std::uint32_t signal) const {
    return {ncclGinCall<ncclGinApi_GetSignalPtr>(gin._makeCtx(), signal)};
  }

  MUSTER_DEVICE std::uint32_t* shadow(std::uint32_t signal) const {
    return reinterpret_cast<std::uint32_t*>(gin.getSignalShadowPtr(signal));
  }
};

/// GIN as the protocols' Network.
class NcclNetwork {
 public:
  using Channel = NcclChannel;

  MUSTER_DEVICE explicit NcclNetwork(const ncclDevComm& comm) : comm_(comm) {}

  /// After settle_puts(). Otherwise ncclGin_SignalInc is strong exactly where the communicator was
  /// made with strong signals.
  MUSTER_DEVICE bool strong_signals() const {
    return comm_.ginStrongLegacySignals || flushes_whole_contexts();
  }

  /// All of a communicator's connections have one backend.
  MUSTER_DEVICE bool flushes_whole_contexts() const { return is_efa(comm_.ginNetDeviceTypes[0]); }
  MUSTER_DEVICE int signal_bits() const {
    return is_efa(comm_.ginNetDeviceTypes[0]) ? narrowest_signal_bits : 64;
  }

  /// Whether there is GIN, laid out as these headers say.
  MUSTER_DEVICE bool usable() const {
    return comm_.version == NCCL_VERSION_CODE && comm_.ginContextCount > 0;
  }

  MUSTER_DEVICE Channel channel(int context) const { return {ncclGin(comm_, context)}; }

  MUSTER_DEVICE Members connected() const { return members_of(comm_, connected_team(comm_)); }

  MUSTER_DEVICE bool reaches(int world_rank) const {
    return world_rank >= 0 && world_rank < comm_.nRanks &&
           (world_rank - comm_.rank) % gin_stride(comm_) == 0;
  }

  /// Only the proxy's flushAsync posts nothing, so that its request may be dropped.
  MUSTER_DEVICE Mark mark([[maybe_unused]] int context, [[maybe_unused]] int world_rank) const {
#if NCCL_GIN_PROXY_ENABLE
    if (comm_.ginNetDeviceTypes[0] == NCCL_NET_DEVICE_GIN_PROXY) {
      const ncclGin_BackendMask<1U << NCCL_NET_DEVICE_GIN_PROXY> gin(comm_, context);
      ncclGinRequest_t request{};
      gin.flushAsync(ncclTeamWorld(comm_), world_rank, &request);
      Mark mark{true};
      static_assert(sizeof request == sizeof mark.words);
      memcpy(mark.words, &request, sizeof request);
      return mark;
    }
#endif
    return {};
  }

  MUSTER_DEVICE bool flush(int context, int world_rank,
                           [[maybe_unused]] const Deadline<Gpu>& deadline, Mark mark) const {
    const ncclGin gin(comm_, context);
    ncclGinRequest_t request;
    memcpy(&request, mark.words, sizeof request);
    if (!mark.taken) gin.flushAsync(ncclTeamWorld(comm_), world_rank, &request);
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 32, 0)
    return gin.wait(request, ncclCoopThread{}, ncclGin_None{}, cuda::memory_order_acquire,
                    cycles_left(deadline)) == ncclSuccess;
#else
    gin.wait(request);  // has no timed form
    return true;
#endif
  }

  MUSTER_DEVICE Status flush_context(int context, const Deadline<Gpu>& deadline) const {
    const bool done = flush_efa(comm_, context, deadline);
    // This flush ends on abort at once, as if it had succeeded.
    if (is_aborted<Gpu>(reinterpret_cast<MonitorPage*>(comm_.abortFlag)))
      return StatusCode::aborted;
    return done ? Status{} : Status{StatusCode::timed_out, -1};
  }

 private:
  const ncclDevComm& comm_;
};

using GpuLsaProtocol = LsaProtocol<Gpu>;
using GpuGinProtocol = GinProtocol<Gpu, NcclNetwork>;
using GpuHierarchicalProtocol = HierarchicalProtocol<Gpu, NcclNetwork>;

MUSTER_DEVICE Site site_of(const ncclDevComm& comm, Label label) {
  return {reinterpret_cast<MonitorPage*>(comm.abortFlag), nullptr, label};
}

/// Whether a team lies within the ranks 0 to `count` - 1, of which the caller is `rank`.
MUSTER_DEVICE bool fits(ncclTeam team, int rank, int count) {
  const std::int64_t first = rank - std::int64_t{team.rank} * team.stride;
  const std::int64_t last = first + (std::int64_t{team.nRanks} - 1) * team.stride;
  return team.rank >= 0 && team.rank < team.nRanks && (team.stride != 0 || team.nRanks == 1) &&
         first >= 0 && first < count && last >= 0 && last < count;
}

/// For n barriers, NCCL's handle holds n multimem epochs, n unicast epochs, n multimem counters,
/// and n inboxes with a slot for each member. NCCL never uses a rank's own slot: that is the note.
MUSTER_DEVICE LsaView lsa_view(const ncclDevComm& comm, ncclTeam team, ncclLsaBarrierHandle handle,
                               ncclMultimemHandle multimem, Label label) {
  const std::uint32_t count = handle.nBarriers;
  auto* words =
      static_cast<std::uint32_t*>(ncclGetResourceBufferLocalPointer(comm, handle.bufHandle));
  std::uint32_t* inbox = words + 3 * count + label.index * team.nRanks;
  LsaView view{label.index < count && fits(team, comm.lsaRank, comm.lsaSize),
               multimem.mcBasePtr != nullptr,
               team.nRanks,
               team.rank,
               comm.rank,
               team.stride,
               std::int64_t{team.stride} * comm.resourceWindow_inlined.stride4G * (1LL << 32),
               inbox,
               nullptr,
               words + count + label.index,
               inbox + team.rank,
               site_of(comm, label)};
  if (view.multimem) {
    const std::uint32_t counter = 2 * count + label.index;
    view.inbox = words + counter;
    view.epoch = words + label.index;
    view.multicast = static_cast<std::uint32_t*>(
                         ncclGetResourceBufferMultimemPointer(comm, handle.bufHandle, multimem)) +
                     counter;
  }
  return view;
}

/// NCCL's handle holds a signal for each index and member. It does not say how many indices it has,
/// so an index is refused only where it leaves the communicator's signals altogether.
MUSTER_DEVICE GinView gin_view(const ncclDevComm& comm, ncclTeam team, ncclGinBarrierHandle handle,
                               Label label, GinContext context) {
  const int signals = signals_per_index(team);
  const std::uint64_t end = handle.signal0 + (std::uint64_t{label.index} + 1) * signals;
  return {knows_backend(comm) && fits(team, comm.rank, comm.nRanks) &&
              (team.nRanks == 1 ||
               (team.stride % gin_stride(comm) == 0 && has_signal_per_sender(comm))) &&
              end <= static_cast<std::uint64_t>(comm.ginSignalCount),
          members_of(comm, team),
          handle.signal0 + label.index * signals,
          Contexts::choose(context, static_cast<int>(comm.ginContextCount)),
          GinView::as_nccl,
          site_of(comm, label)};
}

/// The full Put fence is served only where the outer team is all that can put to this rank.
MUSTER_DEVICE HierarchicalView hierarchical_view(const ncclDevComm& comm, ncclTeam inner_team,
                                                 ncclLsaBarrierHandle inner_handle,
                                                 ncclMultimemHandle multimem, ncclTeam outer_team,
                                                 ncclGinBarrierHandle outer_handle, Label label,
                                                 GinContext context) {
  const GinView outer = gin_view(comm, outer_team, outer_handle, label, context);
  GinView senders = outer;
  senders.valid = outer.valid && (inner_team.nRanks == 1 || gin_stride(comm) == comm.lsaSize);
  return {lsa_view(comm, inner_team, inner_handle, multimem, label), comm.ginContextCount > 0,
          outer, senders};
}

/// On the handles that ncclDevCommRequirements::barrierCount provides.
MUSTER_DEVICE HierarchicalView hierarchical_view(const ncclDevComm& comm, Label label,
                                                 GinContext context) {
  HierarchicalView view =
      hierarchical_view(comm, ncclTeamLsa(comm), comm.hybridLsaBarrier, {}, ncclTeamRail(comm),
                        comm.hybridRailGinBarrier, label, context);
  if (!view.senders.valid) {
    view.senders = gin_view(comm, connected_team(comm), connected_handle(comm), label, context);
  }
  return view;
}

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
