// The kernels of kernels.h, from the templates.
#include "muster/muster.cuh"

#define OPEN_lsa muster::LsaBarrier
#define OPEN_gin muster::GinBarrier
#define OPEN_hierarchical muster::Barrier
#define SYNC_lsa(order) sync(order)
#define SYNC_gin(order) sync(order, muster::Fence::none)
#define SYNC_hierarchical SYNC_gin

#define KERNEL(barrier, order, constant)                                  \
  extern "C" __global__ void barrier##_##order(muster::DeviceComm comm) { \
    OPEN_##barrier session(muster::Cta{}, comm, 0);                       \
    MARK("produce");                                                      \
    if (session.SYNC_##barrier(muster::Order{constant})) MARK("consume"); \
  }

#include "kernels.h"
