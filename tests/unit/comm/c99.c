/* muster.h and its initializers must be plain C. */
#include "muster/muster.h"

muster_result_t attach_from_c(ncclComm_t nccl) {
  const muster_config_t config = MUSTER_CONFIG_INITIALIZER;
  muster_comm_t* comm = NULL;
  return muster_comm_attach(nccl, &config, &comm);
}
