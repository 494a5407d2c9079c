/* The kernels of primitives.cu, through the C ABI. */
#include "mark.h"
#include "muster_device.h"

#define KERNEL(name)                                                                         \
  __attribute__((nvptx_kernel)) void name(muster_device_comm_t comm, muster_window_t window, \
                                          uint64_t address)
#define BETWEEN_MARKS(status) \
  MARK("produce");            \
  if ((status) == 0) MARK("consume")

#define CTA muster_coop_cta()
#define GRID muster_grid_barrier(MUSTER_HIERARCHY_WORLD, 0, MUSTER_GIN_CONTEXT_ALL)
#define GRID_CALL(call, ...) \
  muster_session_status(call(comm, CTA, GRID, muster_grid_open(comm, CTA, GRID), __VA_ARGS__))
#define FLAG_SET comm, CTA, window, 0, muster_flag_set(64, 0)
#define LSA muster_lsa_barrier(MUSTER_TEAM_LSA, 0)
#define LSA_SYNC(coop, session) \
  muster_session_status(        \
      muster_lsa_sync(comm, coop, LSA, session, MUSTER_ORDER_ACQ_REL, MUSTER_NO_TIMEOUT))

KERNEL(grid_sync) {
  BETWEEN_MARKS(
      GRID_CALL(muster_grid_sync, MUSTER_ORDER_ACQ_REL, MUSTER_FENCE_NONE, MUSTER_NO_TIMEOUT));
}

KERNEL(grid_relaxed) {
  BETWEEN_MARKS(
      GRID_CALL(muster_grid_sync, MUSTER_ORDER_RELAXED, MUSTER_FENCE_NONE, MUSTER_NO_TIMEOUT));
}

KERNEL(grid_arrive) {
  BETWEEN_MARKS(GRID_CALL(muster_grid_arrive, MUSTER_ORDER_ACQ_REL, MUSTER_FENCE_NONE));
}

KERNEL(tile_set) {
  const muster_tile_flags_t flags = muster_tile_flags_open(FLAG_SET, MUSTER_FLAG_ROLE_BOTH);
  BETWEEN_MARKS(muster_tile_flags_set(FLAG_SET, flags, MUSTER_EVERY_PEER, 1));
}

KERNEL(tile_add) {
  const muster_tile_flags_t flags = muster_tile_flags_open(FLAG_SET, MUSTER_FLAG_ROLE_BOTH);
  BETWEEN_MARKS(muster_tile_flags_add(FLAG_SET, flags, 1, 1, 2));
}

KERNEL(tile_wait) {
  const muster_tile_flags_t flags = muster_tile_flags_open(FLAG_SET, MUSTER_FLAG_ROLE_BOTH);
  BETWEEN_MARKS(muster_tile_flags_wait(FLAG_SET, flags, 0, 40, MUSTER_NO_TIMEOUT, 1, -1, 0));
}

KERNEL(cluster_sync) {
  static __attribute__((address_space(3), loader_uninitialized)) uint32_t word;
  const muster_coop_t cluster = muster_coop_cluster((uint64_t)(uint32_t*)&word);
  const muster_session_t session = muster_lsa_open(comm, cluster, LSA);
  BETWEEN_MARKS(LSA_SYNC(cluster, session));
}

KERNEL(helper_warp) {
  const muster_helper_roles_t roles = muster_helper_last_warp(MUSTER_CUE_NAMED_BARRIER);
  if (!muster_helper_valid(roles)) return;
  if (muster_helper_is_helper(roles)) {
    const muster_session_t session = muster_lsa_open(comm, muster_coop_warp(), LSA);
    MARK("produce");
    const muster_session_t cued = muster_helper_take_cue(comm, roles, 0);
    if (muster_session_status(cued) != 0) return;
    const muster_status_t status = LSA_SYNC(muster_coop_warp(), session);
    if (muster_session_status(muster_helper_reply(comm, roles, cued, status)) == 0) MARK("consume");
    return;
  }
  if (!muster_helper_is_worker(roles)) return;
  MARK("work");
  const muster_session_t arrived = muster_helper_arrive(comm, roles, 0);
  if (muster_session_status(arrived) != 0) return;
  if (muster_session_status(muster_helper_wait(comm, roles, arrived)) == 0) MARK("resume");
}

KERNEL(packet) {
  const uint32_t index = __nvvm_read_ptx_sreg_tid_x();
  MARK("produce");
  if (muster_packet_send(comm, window, 0, 64, index, 16, address, 0) != 0) return;
  if (muster_packet_receive(comm, window, 0, 64, index, 16, address, MUSTER_NO_TIMEOUT, 0) == 0) {
    MARK("consume");
  }
}
