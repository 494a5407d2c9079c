// The C ABI's GIN and hierarchical barriers.
#include "sessions.cuh"

using namespace muster;

namespace {

MUSTER_DEVICE detail::GpuGinProtocol gin(muster_device_comm_t comm, muster_barrier_t barrier) {
  const auto [team, context, index] = abi::BarrierName::unpack(barrier);
  detail::GinView view =
      detail::gin_view(abi::topology_at(comm), abi::find(comm, Team{team}),
                       detail::make_label(detail::WaitKind::gin, team, index), GinContext{context});
  view.valid = view.valid && abi::knows_nccl_layout(comm);
  return {detail::NcclNetwork(abi::comm_at(comm).nccl()), view};
}

MUSTER_DEVICE detail::HierarchicalView hierarchical_view(muster_device_comm_t comm,
                                                         muster_barrier_t barrier) {
  const auto [hierarchy, context, index] = abi::BarrierName::unpack(barrier);
  detail::HierarchicalView view = detail::hierarchical_view(
      abi::topology_at(comm), abi::find(comm, Hierarchy{hierarchy}),
      detail::make_label(detail::WaitKind::hierarchical, hierarchy, index), GinContext{context});
  view.outer.valid = view.outer.valid && abi::knows_nccl_layout(comm);
  return view;
}

MUSTER_DEVICE detail::GpuHierarchicalProtocol hierarchical(muster_device_comm_t comm,
                                                           muster_barrier_t barrier) {
  return {detail::NcclNetwork(abi::comm_at(comm).nccl()), hierarchical_view(comm, barrier)};
}

}  // namespace

MUSTER_DEVICE_API muster_barrier_t muster_gin_barrier(int32_t team, uint32_t index,
                                                      int32_t context) {
  return abi::BarrierName{team, context, index}.pack();
}

MUSTER_DEVICE_API muster_session_t muster_gin_open(muster_device_comm_t comm, muster_coop_t coop,
                                                   muster_barrier_t barrier) {
  return abi::open(coop, gin(comm, barrier));
}

MUSTER_DEVICE_API muster_session_t muster_gin_arrive(muster_device_comm_t comm, muster_coop_t coop,
                                                     muster_barrier_t barrier,
                                                     muster_session_t session, uint32_t order,
                                                     uint32_t fence) {
  return abi::arrive(coop, gin(comm, barrier), session, order, fence);
}

MUSTER_DEVICE_API muster_session_t muster_gin_wait(muster_device_comm_t comm, muster_coop_t coop,
                                                   muster_barrier_t barrier,
                                                   muster_session_t session, uint32_t order,
                                                   uint64_t timeout_ns) {
  return abi::wait(coop, gin(comm, barrier), session, order, timeout_ns);
}

MUSTER_DEVICE_API muster_session_t muster_gin_sync(muster_device_comm_t comm, muster_coop_t coop,
                                                   muster_barrier_t barrier,
                                                   muster_session_t session, uint32_t order,
                                                   uint32_t fence, uint64_t timeout_ns) {
  return abi::sync(coop, gin(comm, barrier), session, order, fence, timeout_ns);
}

MUSTER_DEVICE_API muster_barrier_t muster_barrier(int32_t hierarchy, uint32_t index,
                                                  int32_t context) {
  return abi::BarrierName{hierarchy, context, index}.pack();
}

MUSTER_DEVICE_API muster_session_t muster_open(muster_device_comm_t comm, muster_coop_t coop,
                                               muster_barrier_t barrier) {
  abi::bind_now(coop, hierarchical_view(comm, barrier).inner);
  return abi::open(coop, hierarchical(comm, barrier));
}

MUSTER_DEVICE_API muster_session_t muster_arrive(muster_device_comm_t comm, muster_coop_t coop,
                                                 muster_barrier_t barrier, muster_session_t session,
                                                 uint32_t order, uint32_t fence) {
  return abi::arrive(coop, hierarchical(comm, barrier), session, order, fence);
}

MUSTER_DEVICE_API muster_session_t muster_wait(muster_device_comm_t comm, muster_coop_t coop,
                                               muster_barrier_t barrier, muster_session_t session,
                                               uint32_t order, uint64_t timeout_ns) {
  return abi::wait(coop, hierarchical(comm, barrier), session, order, timeout_ns);
}

MUSTER_DEVICE_API muster_session_t muster_sync(muster_device_comm_t comm, muster_coop_t coop,
                                               muster_barrier_t barrier, muster_session_t session,
                                               uint32_t order, uint32_t fence,
                                               uint64_t timeout_ns) {
  return abi::sync(coop, hierarchical(comm, barrier), session, order, fence, timeout_ns);
}
