/* The integers that the host API (muster.h) and the device ABI (muster_device.h) share. C99.
 * They equal the C++ enumerators of types.hpp, which says what they mean. */
#ifndef MUSTER_CONSTANTS_H
#define MUSTER_CONSTANTS_H

#ifdef __CUDACC_RTC__ /* NVRTC has no system headers. These agree with <cuda/std/cstdint>. */
typedef int int32_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;
#else
#include <stdint.h>
#endif

/* The result of a barrier: 0 for ok, otherwise a code and a late rank. */
typedef uint32_t muster_status_t;

enum {
  MUSTER_STATUS_OK = 0,
  MUSTER_STATUS_TIMED_OUT = 1,
  MUSTER_STATUS_ABORTED = 2,
  MUSTER_STATUS_BAD_ARGUMENT = 3,
  MUSTER_STATUS_BROKEN = 4,
  MUSTER_STATUS_MISMATCH = 5
};

enum {
  MUSTER_ORDER_RELAXED = 0,
  MUSTER_ORDER_ACQUIRE = 1,
  MUSTER_ORDER_RELEASE = 2,
  MUSTER_ORDER_ACQ_REL = 3,
  MUSTER_ORDER_KERNEL_BOUNDARY = MUSTER_ORDER_ACQUIRE
};

enum {
  MUSTER_FENCE_NONE = 0,
  MUSTER_FENCE_PUT = 1,
  MUSTER_FENCE_GET = 2,
  MUSTER_FENCE_ALL = 3,
  MUSTER_FENCE_RAIL_PUT = 4
};

enum { MUSTER_TEAM_LSA = 0, MUSTER_TEAM_RAIL = 1, MUSTER_TEAM_WORLD = 2, MUSTER_TEAM_DECLARED = 3 };

enum { MUSTER_HIERARCHY_WORLD = 0, MUSTER_HIERARCHY_DECLARED = 1, MUSTER_HIERARCHY_LSA = 0x3FFE };

/* The team, or the hierarchy, at `position` (0 or more) in the list given when attaching. */
#define MUSTER_DECLARED_TEAM(position) (MUSTER_TEAM_DECLARED + (position))
#define MUSTER_DECLARED_HIERARCHY(position) (MUSTER_HIERARCHY_DECLARED + (position))

enum { MUSTER_GIN_CONTEXT_ALL = -1 };

enum { MUSTER_FLAG_ROLE_PRODUCER = 1, MUSTER_FLAG_ROLE_CONSUMER = 2, MUSTER_FLAG_ROLE_BOTH = 3 };

enum { MUSTER_EVERY_PEER = -1 };

enum { MUSTER_CUE_NAMED_BARRIER = 0, MUSTER_CUE_MBARRIER = 1 };

/* In place of a timeout in nanoseconds. */
#ifdef __CUDACC_RTC__
#define MUSTER_NO_TIMEOUT (~0ULL)
#else
#define MUSTER_NO_TIMEOUT UINT64_MAX
#endif

#endif
