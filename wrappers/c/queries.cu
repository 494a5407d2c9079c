// The C ABI's coops, teams, addresses and results.
#include "abi.cuh"

using namespace muster;
using namespace muster::abi;

namespace {

MUSTER_DEVICE ncclWindow_t open_window_at(muster_window_t window) {
  if constexpr (detail::is_checked_build) {
    detail::trap_if_closed(window_at(window), detail::WindowMark::no_serial);
  }
  return window_at(window);
}

}  // namespace

MUSTER_DEVICE_API muster_coop_t muster_coop_thread() { return AnyCoop(Thread{}).bits(); }
MUSTER_DEVICE_API muster_coop_t muster_coop_warp() { return AnyCoop(Warp{}).bits(); }
MUSTER_DEVICE_API muster_coop_t muster_coop_lanes(uint32_t mask) {
  return AnyCoop(Lanes{mask}).bits();
}
MUSTER_DEVICE_API muster_coop_t muster_coop_warp_span(int32_t first_warp, int32_t warps,
                                                      int32_t id) {
  return AnyCoop(WarpSpan{first_warp, warps, id}).bits();
}
MUSTER_DEVICE_API muster_coop_t muster_coop_warp_group(int32_t first_id) {
  return AnyCoop(WarpGroup(first_id)).bits();
}
MUSTER_DEVICE_API muster_coop_t muster_coop_cta() { return AnyCoop(Cta{}).bits(); }

MUSTER_DEVICE_API muster_coop_t muster_coop_cluster(uint64_t shared_word) {
  return AnyCoop(Cluster(abi::at<uint32_t>(shared_word))).bits();
}

MUSTER_DEVICE_API int32_t muster_coop_valid(muster_coop_t coop) {
  return AnyCoop::from_bits(coop).valid() ? 1 : 0;
}
MUSTER_DEVICE_API int32_t muster_coop_rank(muster_coop_t coop) {
  return AnyCoop::from_bits(coop).rank();
}
MUSTER_DEVICE_API int32_t muster_coop_size(muster_coop_t coop) {
  return AnyCoop::from_bits(coop).size();
}
MUSTER_DEVICE_API void muster_coop_sync(muster_coop_t coop) { AnyCoop::from_bits(coop).sync(); }

MUSTER_DEVICE_API int32_t muster_team_rank(muster_device_comm_t comm, int32_t team) {
  return comm_at(comm).rank(Team{team});
}
MUSTER_DEVICE_API int32_t muster_team_size(muster_device_comm_t comm, int32_t team) {
  return comm_at(comm).size(Team{team});
}
MUSTER_DEVICE_API int32_t muster_team_world_rank(muster_device_comm_t comm, int32_t team,
                                                 int32_t member) {
  return comm_at(comm).world_rank(Team{team}, member);
}
MUSTER_DEVICE_API int32_t muster_team_lsa_rank(muster_device_comm_t comm, int32_t team,
                                               int32_t member) {
  return comm_at(comm).lsa_rank(Team{team}, member);
}
MUSTER_DEVICE_API int32_t muster_barrier_count(muster_device_comm_t comm) {
  return muster_barriers(comm);
}
MUSTER_DEVICE_API int32_t muster_barriers(muster_device_comm_t comm) {
  return comm_at(comm).barriers();
}
MUSTER_DEVICE_API int32_t muster_gin_context_count(muster_device_comm_t comm) {
  return muster_gin_contexts(comm);
}
MUSTER_DEVICE_API int32_t muster_gin_contexts(muster_device_comm_t comm) {
  return comm_at(comm).gin_contexts();
}

MUSTER_DEVICE_API uint64_t muster_local_pointer(muster_window_t window, uint64_t offset) {
  return reinterpret_cast<uint64_t>(ncclGetLocalPointer(open_window_at(window), offset));
}
MUSTER_DEVICE_API uint64_t muster_peer_pointer(muster_window_t window, uint64_t offset,
                                               int32_t lsa_rank) {
  return reinterpret_cast<uint64_t>(ncclGetLsaPointer(open_window_at(window), offset, lsa_rank));
}
MUSTER_DEVICE_API uint64_t muster_multicast_pointer(muster_device_comm_t comm,
                                                    muster_window_t window, uint64_t offset) {
  if (!comm_at(comm).has_multimem()) return 0;
  return reinterpret_cast<uint64_t>(
      ncclGetLsaMultimemPointer(open_window_at(window), offset, comm_at(comm).nccl()));
}

MUSTER_DEVICE_API muster_status_t muster_session_status(muster_session_t session) {
  return SessionWord::unpack(session).status.bits();
}
MUSTER_DEVICE_API int32_t muster_session_in_round(muster_session_t session) {
  return SessionWord::unpack(session).in_round ? 1 : 0;
}
MUSTER_DEVICE_API int32_t muster_status_code(muster_status_t status) {
  return static_cast<int32_t>(Status::from_bits(status).code());
}
MUSTER_DEVICE_API int32_t muster_status_late_rank(muster_status_t status) {
  return Status::from_bits(status).late_rank();
}

MUSTER_DEVICE_API int32_t muster_dependent_launch_enabled() {
  return detail::Gpu::is_sm90_or_later() ? 1 : 0;
}
MUSTER_DEVICE_API void muster_launch_dependents() { launch_dependents(); }
MUSTER_DEVICE_API void muster_wait_for_dependencies() { wait_for_dependencies(); }
