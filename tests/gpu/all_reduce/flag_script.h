/* What the C and the C++ kernels of flag_test.cu share. */
#ifndef MUSTER_TESTS_FLAG_SCRIPT_H
#define MUSTER_TESTS_FLAG_SCRIPT_H

#include <stdint.h>

enum { THREADS = 48, ROUNDS = 200, LABEL = 7 };

/* Each rank's window. */
typedef struct Window {
  uint64_t values[THREADS][4];
  uint32_t data[THREADS];
  uint32_t full;
  uint32_t taken;
  uint32_t wrong; /* any thread sets it */
  uint32_t padding;
  uint32_t early[THREADS];     /* the status of a wait that cannot succeed */
  uint32_t refused[THREADS];   /* the status of a call out of turn or out of range */
  uint32_t mailboxes[THREADS]; /* the first words of the storage that follows */
} Window;

/* Both halves pass through 0, all ones, and the values of the mailbox's own flags. */
#define VALUE(rank, round, thread) \
  ((uint64_t)(2 * (round) + (rank) - 2) << 32 | (uint32_t)((round) + (thread) * (rank) - 1))

#define SHORT_NS 2000000ULL
#define LONG_NS 5000000000ULL

#endif
