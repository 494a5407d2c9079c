// The barrier among all CTAs of a kernel, on every rank.
#pragma once

#include <cstdint>

#include "muster/coop.cuh"
#include "muster/detail/grid_session.hpp"
#include "muster/detail/nccl.cuh"
#include "muster/device_comm.hpp"
#include "muster/session.cuh"

#include "muster/detail/prologue.hpp"

namespace muster {
namespace detail {

struct GridReach {
  const DeviceComm& comm;
  Hierarchy hierarchy;
  std::uint32_t index;
  GinContext context;

  MUSTER_DEVICE GpuHierarchicalProtocol operator()() const {
    return {NcclNetwork(comm.nccl()),
            network_view_of_grid(attachment_of(comm), hierarchy, index, context)};
  }
};

}  // namespace detail

/// What a grid sync, a barrier among ranks and another grid sync do, for the price of one fence.
///
///     muster::GridBarrier barrier(muster::Cta{}, comm);
///     produce();
///     if (!barrier.sync()) return;
///     consume();  // what any CTA of any rank produced
///
/// One coop of each CTA arrives in each round, or with Cluster coops each cluster does. Ranks'
/// grids may differ, also from one launch to the next. No cooperative launch is needed.
///
/// A CTA that waits keeps its place on the GPU, so a grid in which all wait must be resident at
/// once: see Comm::resident_ctas(). But any grid may arrive and exit. wait() is for the last round
/// that this CTA or an earlier kernel of the stream arrived at, so the next kernel can wait, with
/// any grid, and waiting twice does no harm. Within a kernel, a CTA waits before it arrives again.
///
/// Every CTA of a kernel that arrives must do so before it returns: a later kernel cannot tell that
/// one did not. After a failed wait, a CTA is refused until a wait on its rank has succeeded.
///
/// A timeout names this rank itself if CTAs of its own are missing. Where a round needs the
/// network, the first CTA to wait takes it across for the whole rank: so on every rank some CTA
/// must wait, and all of a rank's CTAs pass the same timeout. The fences cover the puts and gets of
/// every CTA.
///
/// A constant Hierarchy::lsa joins the LSA team alone, on indices of its own. That leaves the
/// network out of the kernel, and with it more than half of the barrier's registers.
///
/// It takes no Tag, and in_round() knows only this session's own calls. The session refers to
/// `comm`, which must outlive it.
template <class Coop>
class GridBarrier
    : public Session<Coop, detail::GridProtocol<detail::Gpu, detail::GridReach>, Fence> {
 public:
  static constexpr std::uint32_t max_ctas = detail::GridRecord::max_ctas;

  /// Opens `index`, below Config::grid_barriers. These indices are apart from all other barriers'.
  MUSTER_DEVICE GridBarrier(Coop coop, const DeviceComm& comm, std::uint32_t index = 0,
                            Hierarchy hierarchy = Hierarchy::world,
                            GinContext context = GinContext::all)
      : GridBarrier::Session(coop,
                             {detail::grid_view(detail::attachment_of(comm), hierarchy, index),
                              detail::place_of(coop),
                              {comm, hierarchy, index, context}}) {}
};

}  // namespace muster

#include "muster/detail/epilogue.hpp"
