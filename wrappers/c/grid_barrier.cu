// The C ABI's grid barrier.
#include "sessions.cuh"

using namespace muster;

namespace {

struct GridReach {
  muster_device_comm_t comm;
  muster_barrier_t barrier;

  MUSTER_DEVICE detail::GpuHierarchicalProtocol operator()() const {
    const auto [hierarchy, context, index] = abi::BarrierName::unpack(barrier);
    detail::HierarchicalView view =
        detail::network_view_of_grid(abi::attachment_at(comm), Hierarchy{hierarchy}, index,
                                     GinContext{context}, abi::ConstantRead{});
    view.outer.valid = view.outer.valid && abi::knows_nccl_layout(comm);
    return {detail::NcclNetwork(abi::comm_at(comm).nccl()), view};
  }
};

MUSTER_DEVICE detail::Session<AnyCoop, detail::GridProtocol<detail::Gpu, GridReach>> grid(
    muster_device_comm_t comm, muster_coop_t coop, muster_barrier_t barrier,
    muster_session_t session) {
  const auto [hierarchy, context, index] = abi::BarrierName::unpack(barrier);
  const AnyCoop threads = AnyCoop::from_bits(coop);
  return {threads,
          {detail::grid_view(abi::attachment_at(comm), Hierarchy{hierarchy}, index,
                             abi::ConstantRead{}),
           detail::place_of(threads),
           {comm, barrier}},
          abi::SessionWord::unpack(session).in_round};
}

}  // namespace

MUSTER_DEVICE_API muster_barrier_t muster_grid_barrier(int32_t hierarchy, uint32_t index,
                                                       int32_t context) {
  return abi::BarrierName{hierarchy, context, index}.pack();
}

MUSTER_DEVICE_API muster_session_t muster_grid_open(muster_device_comm_t comm, muster_coop_t coop,
                                                    muster_barrier_t barrier) {
  return abi::open(grid(comm, coop, barrier, 0));
}

MUSTER_DEVICE_API muster_session_t muster_grid_arrive(muster_device_comm_t comm, muster_coop_t coop,
                                                      muster_barrier_t barrier,
                                                      muster_session_t session, uint32_t order,
                                                      uint32_t fence) {
  return abi::arrive(grid(comm, coop, barrier, session), order, fence);
}

MUSTER_DEVICE_API muster_session_t muster_grid_wait(muster_device_comm_t comm, muster_coop_t coop,
                                                    muster_barrier_t barrier,
                                                    muster_session_t session, uint32_t order,
                                                    uint64_t timeout_ns) {
  return abi::wait(grid(comm, coop, barrier, session), order, timeout_ns);
}

MUSTER_DEVICE_API muster_session_t muster_grid_sync(muster_device_comm_t comm, muster_coop_t coop,
                                                    muster_barrier_t barrier,
                                                    muster_session_t session, uint32_t order,
                                                    uint32_t fence, uint64_t timeout_ns) {
  return abi::sync(grid(comm, coop, barrier, session), order, fence, timeout_ns);
}
