// What each kind of session remembers of its barrier, within the bytes that NCCL's session has.
#pragma once

#include <cstdint>

#include "coops.cuh"  // and through it Muster's headers, ahead of their macros

namespace muster::compat {

MUSTER_DEVICE detail::Label label(detail::WaitKind kind, std::uint32_t index) {
  return {kind, detail::Label::unnumbered, index};
}

/// An LsaView, packed. Resolving the view in each call would put loads of the communicator ahead
/// of the flags, whereas the optimiser moves unpacking out of a loop.
class LsaDescription {
 public:
  MUSTER_DEVICE explicit LsaDescription(const detail::LsaView& view)
      : inbox_(view.inbox),
        multicast_(view.multicast),
        monitor_(view.site.monitor),
        index_(view.site.label.index),
        world_rank_(view.world_rank),
        world_stride_(view.world_stride),
        epoch_offset_(view.epoch - view.inbox),
        note_offset_(view.note - view.inbox),
        peer_stride_(view.peer_stride / peer_stride_unit),
        size_(view.valid ? view.size : 0),
        rank_(view.rank) {}

  MUSTER_DEVICE detail::GpuLsaProtocol protocol() const {
    return detail::GpuLsaProtocol(view(detail::WaitKind::lsa));
  }

  MUSTER_DEVICE detail::LsaView view(detail::WaitKind kind) const {
    return {size_ != 0,
            multicast_ != nullptr,
            size_,
            rank_,
            static_cast<int>(world_rank_),
            static_cast<int>(world_stride_),
            peer_stride_ * peer_stride_unit,
            inbox_,
            multicast_,
            inbox_ + epoch_offset_,
            inbox_ + note_offset_,
            {monitor_, nullptr, label(kind, index_)}};
  }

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
  const ncclDevComm* comm;
  ncclTeam team;
  ncclGinBarrierHandle handle;
  std::uint32_t index;
  GinContext context;

  MUSTER_DEVICE detail::GinProtocol<detail::Gpu, detail::NcclNetwork, detail::WeakSignals::flush>
  protocol() const {
    return {detail::NcclNetwork(*comm),
            detail::gin_view(*comm, team, handle, label(detail::WaitKind::gin, index), context)};
  }
};

class HierarchicalDescription {
 public:
  MUSTER_DEVICE HierarchicalDescription(const ncclDevComm* comm,
                                        const detail::HierarchicalView& view)
      : comm_(comm),
        inner_(view.inner),
        has_gin_(view.has_gin),
        outer_(view.outer),
        senders_(view.senders) {}

  MUSTER_DEVICE
  detail::HierarchicalProtocol<detail::Gpu, detail::NcclNetwork, detail::WeakSignals::flush>
  protocol() const {
    const detail::HierarchicalView view{inner_.view(detail::WaitKind::hierarchical), has_gin_,
                                        outer_, senders_};
    return {detail::NcclNetwork(*comm_), view.reported_as(view.inner.site)};
  }

 private:
  const ncclDevComm* comm_;
  LsaDescription inner_;
  bool has_gin_;
  detail::GinView outer_;
  detail::GinView senders_;
};

}  // namespace muster::compat
