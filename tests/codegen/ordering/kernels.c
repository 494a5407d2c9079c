/* The kernels of kernels.h, through the C ABI. */
#include "muster_device.h"

#define NAME_lsa muster_lsa_barrier(MUSTER_TEAM_LSA, 0)
#define NAME_gin muster_gin_barrier(MUSTER_TEAM_WORLD, 0, MUSTER_GIN_CONTEXT_ALL)
#define NAME_hierarchical muster_barrier(MUSTER_HIERARCHY_WORLD, 0, MUSTER_GIN_CONTEXT_ALL)
#define OPEN_lsa muster_lsa_open
#define OPEN_gin muster_gin_open
#define OPEN_hierarchical muster_open
#define SYNC_lsa(...) muster_lsa_sync(__VA_ARGS__, MUSTER_NO_TIMEOUT)
#define SYNC_gin(...) muster_gin_sync(__VA_ARGS__, MUSTER_FENCE_NONE, MUSTER_NO_TIMEOUT)
#define SYNC_hierarchical(...) muster_sync(__VA_ARGS__, MUSTER_FENCE_NONE, MUSTER_NO_TIMEOUT)

#define KERNEL(barrier, order, constant)                                            \
  __attribute__((nvptx_kernel)) void barrier##_##order(muster_device_comm_t comm) { \
    const muster_coop_t cta = muster_coop_cta();                                    \
    muster_session_t session = OPEN_##barrier(comm, cta, NAME_##barrier);           \
    MARK("produce");                                                                \
    session = SYNC_##barrier(comm, cta, NAME_##barrier, session, constant);         \
    if (muster_session_status(session) == 0) MARK("consume");                       \
  }

#include "kernels.h"
