/* The LSA barrier through libmuster_device.bc. */
#include "loop.h"
#include "muster_device.h"

static inline __attribute__((always_inline)) void run(struct Loop loop, muster_device_comm_t comm,
                                                      int checked) {
  const uint32_t block = __nvvm_read_ptx_sreg_ctaid_x();
  const muster_coop_t cta = muster_coop_cta();
  const int checks = checked && muster_coop_rank(cta) == muster_coop_size(cta) - 1;
  const muster_barrier_t barrier = muster_lsa_barrier(MUSTER_TEAM_LSA, block);
  muster_session_t session = muster_lsa_open(comm, cta, barrier);
#pragma unroll 1
  for (uint32_t round = 1; round <= loop.rounds; ++round) {
    const uint32_t word = 2 * block + round % 2;
    if (checks) loop.outgoing[word] = round;
    session = muster_lsa_sync(comm, cta, barrier, session, MUSTER_ORDER_ACQ_REL, MUSTER_NO_TIMEOUT);
    if (muster_session_status(session) != 0 || (checks && loop.incoming[word] != round)) {
      *loop.faults = 1;
      if (!checked) return;
    }
  }
}

__attribute__((nvptx_kernel)) void timed(struct Loop loop, muster_device_comm_t comm) {
  run(loop, comm, 0);
}

__attribute__((nvptx_kernel)) void checked(struct Loop loop, muster_device_comm_t comm) {
  run(loop, comm, 1);
}
