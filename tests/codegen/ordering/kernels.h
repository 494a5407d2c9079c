/* The kernels whose PTX is read: one sync of each barrier, between two marks. The includer defines
 * KERNEL(barrier, order, constant), and may name one order in ONLY_ORDER and ONLY_CONSTANT. */
#include "mark.h"

#define EACH_BARRIER(order, constant) \
  KERNEL(lsa, order, constant)        \
  KERNEL(gin, order, constant)        \
  KERNEL(hierarchical, order, constant)

#ifdef ONLY_ORDER
EACH_BARRIER(ONLY_ORDER, ONLY_CONSTANT)
#else
EACH_BARRIER(relaxed, MUSTER_ORDER_RELAXED)
EACH_BARRIER(acquire, MUSTER_ORDER_ACQUIRE)
EACH_BARRIER(release, MUSTER_ORDER_RELEASE)
EACH_BARRIER(acq_rel, MUSTER_ORDER_ACQ_REL)
#endif
