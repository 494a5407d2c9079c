/* A small kernel with no barrier, and with an LSA barrier in each style. templates.cu is its twin.
 */
#include "muster_device.h"

#define INLINE static inline __attribute__((always_inline))
#define KERNEL(name)                                                                              \
  __attribute__((nvptx_kernel)) void name(muster_device_comm_t comm, const float* in, float* out, \
                                          int count, uint64_t timeout) {                          \
    run(name##_style, comm, in, out, count, timeout);                                             \
  }

enum Style { baseline_style, cta_style, warp_style, split_style, timed_style };

INLINE void run(enum Style style, muster_device_comm_t comm, const float* in, float* out, int count,
                uint64_t timeout) {
  const muster_coop_t coop = style == warp_style ? muster_coop_warp() : muster_coop_cta();
  const muster_barrier_t barrier =
      muster_lsa_barrier(MUSTER_TEAM_LSA, __nvvm_read_ptx_sreg_ctaid_x());
  muster_session_t session = style == baseline_style ? 0 : muster_lsa_open(comm, coop, barrier);
#pragma unroll 1
  for (int round = 0; round < count; ++round) {
    if (style == baseline_style) {
      muster_coop_sync(coop);
    } else if (style == split_style) {
      session = muster_lsa_arrive(comm, coop, barrier, session, MUSTER_ORDER_RELEASE);
      session =
          muster_lsa_wait(comm, coop, barrier, session, MUSTER_ORDER_ACQUIRE, MUSTER_NO_TIMEOUT);
    } else {
      session = muster_lsa_sync(comm, coop, barrier, session, MUSTER_ORDER_ACQ_REL,
                                style == timed_style ? timeout : MUSTER_NO_TIMEOUT);
    }
    if (muster_session_status(session) != 0) return;
#pragma unroll 1
    for (int i = muster_coop_rank(coop); i < count; i += muster_coop_size(coop)) out[i] += in[i];
  }
}

KERNEL(baseline)
KERNEL(cta)
KERNEL(warp)
KERNEL(split)
KERNEL(timed)
