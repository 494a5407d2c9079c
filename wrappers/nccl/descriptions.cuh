// What each kind of session remembers of its barrier, within the bytes that NCCL's session has.
// A description supplies protocol(), monitor(), and has_epoch: whether a session must load one.
#pragma once

#include <cstdint>

#include "muster/detail/nccl.cuh"

namespace muster::compat {

MUSTER_DEVICE detail::Label label(detail::WaitKind kind, std::uint32_t index) {
  return {kind, detail::Label::unnumbered, index};
}

/// GIN as NCCL's barrier uses it. Where signals are weak, Muster's own sessions refuse a Put fence.
/// NCCL's flushes the puts and then signals, and programs for such backends rely on that.
class FlushingNetwork : public detail::NcclNetwork {
 public:
  MUSTER_DEVICE FlushingNetwork(const ncclDevComm& comm, Fence fence)
      : NcclNetwork(comm), fences_puts_(detail::fences_puts(fence)) {}

  MUSTER_DEVICE bool strong_signals() const { return true; }

  struct Channel : detail::NcclChannel {
    int context;
    bool flushes;

    MUSTER_DEVICE void signal(int world_rank, std::uint32_t signal) const {
      if (flushes) {
        NcclNetwork(gin.comm).flush(context, world_rank, detail::Deadline<detail::Gpu>(Timeout{}));
      }
      NcclChannel::signal(world_rank, signal);
    }
  };

  MUSTER_DEVICE Channel channel(int context) const {
    return {NcclNetwork::channel(context), context, fences_puts_ && !NcclNetwork::strong_signals()};
  }

 private:
  bool fences_puts_;
};

/// An LsaView, packed. Resolving the view in each call would put loads of the communicator ahead
/// of the flags, whereas the optimiser moves unpacking out of a loop.
class LsaDescription {
 public:
  static constexpr bool has_epoch = true;

  MUSTER_DEVICE explicit LsaDescription(const detail::LsaView& view)
      : inbox_(view.inbox),
        multicast_(view.multicast),
        monitor_(view.monitor),
        index_(view.label.index),
        world_rank_(view.world_rank),
        world_stride_(view.world_stride),
        epoch_offset_(view.epoch - view.inbox),
        note_offset_(view.note - view.inbox),
        peer_stride_(view.peer_stride / peer_stride_unit),
        size_(view.valid ? view.size : 0),
        rank_(view.rank) {}

  MUSTER_DEVICE detail::GpuLsaProtocol protocol(Fence /*fence*/) const {
    return detail::GpuLsaProtocol({size_ != 0, multicast_ != nullptr, size_, rank_,
                                   static_cast<int>(world_rank_), static_cast<int>(world_stride_),
                                   peer_stride_ * peer_stride_unit, inbox_, multicast_,
                                   inbox_ + epoch_offset_, inbox_ + note_offset_, monitor_,
                                   label(detail::WaitKind::lsa, index_)});
  }
  MUSTER_DEVICE const detail::MonitorPage* monitor() const { return monitor_; }

 private:
  /// NCCL spaces its peers' windows by multiples of 4 GiB.
  static constexpr std::int64_t peer_stride_unit = std::int64_t{1} << 32;

  std::uint32_t* inbox_;
  std::uint32_t* multicast_;
  detail::MonitorPage* monitor_;
  // These three serve only the roll call, whose reports are no wider.
  std::uint64_t index_ : 24;
  std::uint64_t world_rank_ : 24;
  std::int64_t world_stride_ : 16;
  std::int32_t epoch_offset_;
  std::int32_t note_offset_;
  std::int32_t peer_stride_;
  std::uint16_t size_;  ///< 0 where the view is not valid
  std::uint16_t rank_;
};

struct GinDescription {
  static constexpr bool has_epoch = false;

  const ncclDevComm* comm;
  ncclTeam team;
  ncclGinBarrierHandle handle;
  std::uint32_t index;
  GinContext context;

  MUSTER_DEVICE detail::GinProtocol<detail::Gpu, FlushingNetwork> protocol(Fence fence) const {
    return {FlushingNetwork(*comm, fence),
            detail::gin_view(*comm, team, handle, label(detail::WaitKind::gin, index), context)};
  }
  MUSTER_DEVICE const detail::MonitorPage* monitor() const { return detail::monitor_of(*comm); }
};

struct HierarchicalDescription {
  static constexpr bool has_epoch = true;

  const ncclDevComm* comm;
  detail::HierarchicalView view;

  MUSTER_DEVICE detail::HierarchicalProtocol<detail::Gpu, FlushingNetwork> protocol(
      Fence fence) const {
    return {FlushingNetwork(*comm, fence), view};
  }
  MUSTER_DEVICE const detail::MonitorPage* monitor() const { return view.inner.monitor; }
};

}  // namespace muster::compat
