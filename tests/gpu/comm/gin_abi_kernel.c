/* The C twin of gin_test.cu's kernel. */
#include "muster_device.h"

__attribute__((nvptx_kernel)) void pass_around(muster_device_comm_t comm, muster_window_t window,
                                               uint32_t* results) {
  const muster_coop_t cta = muster_coop_cta();
  const int32_t rank = muster_team_rank(comm, MUSTER_TEAM_WORLD);
  const int32_t size = muster_team_size(comm, MUSTER_TEAM_WORLD);
  const int32_t next = (rank + 1) % size;
  const int32_t previous = (rank + size - 1) % size;
  const int32_t context = muster_gin_context_count(comm) - 1;
  const uint64_t limit = 10000000000;
  uint32_t* words = (uint32_t*)muster_local_pointer(window, 0);

  words[0] = rank + 1;
  uint32_t failed = muster_gin_put_signal(comm, cta, context, next, window, 4, window, 0, 4, 0, 5);
  failed |= muster_gin_wait_signal(comm, cta, context, 0, 5, limit, previous);
  results[0] = words[1];
  failed |= muster_gin_get(comm, cta, context, previous, window, 8, window, 0, 4);
  failed |= muster_gin_flush(comm, cta, context, limit);
  results[1] = words[2];
  failed |= muster_gin_signal(comm, cta, context, previous, 0, 2);
  failed |= muster_gin_wait_signal(comm, cta, context, 0, 7, limit, next);
  results[2] = failed;
  results[3] = muster_gin_wait_signal(comm, cta, context, 1, 1, 1000000, previous);
  results[4] = muster_gin_signal(comm, cta, context, size, 0, 1);
  results[5] = muster_gin_signal(comm, cta, context, next, 2, 1);
  results[6] = muster_gin_flush(comm, cta, context + 1, limit);
}
