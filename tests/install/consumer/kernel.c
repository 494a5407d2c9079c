#include <muster_device.h>

__attribute__((nvptx_kernel)) void open_in_c(muster_device_comm_t comm, muster_session_t* session) {
  *session = muster_lsa_open(comm, muster_coop_cta(), muster_lsa_barrier(MUSTER_TEAM_LSA, 0));
}
