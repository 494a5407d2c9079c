/* The C twins of flag_test.cu's kernels. */
#include <stddef.h>

#include "flag_script.h"
#include "muster_device.h"

__attribute__((nvptx_kernel)) void pass_data(muster_device_comm_t comm, muster_window_t window) {
  const muster_coop_t cta = muster_coop_cta();
  const int32_t thread = muster_coop_rank(cta);
  const int32_t rank = muster_team_rank(comm, MUSTER_TEAM_LSA);
  const int32_t size = muster_team_size(comm, MUSTER_TEAM_LSA);
  const int32_t before = (rank + size - 1) % size;
  Window* mine = (Window*)muster_local_pointer(window, 0);
  Window* next = (Window*)muster_peer_pointer(window, 0, (rank + 1) % size);
  Window* previous = (Window*)muster_peer_pointer(window, 0, before);
  const int32_t sender = muster_team_world_rank(comm, MUSTER_TEAM_LSA, before);

  for (uint32_t round = 1; round <= ROUNDS; ++round) {
    next->data[THREADS - 1 - thread] = round + rank;
    uint32_t failed = muster_raise_flag(cta, (uint64_t)&next->full, round);
    failed |= muster_wait_flag(comm, cta, (uint64_t)&mine->full, round, LONG_NS, sender, LABEL);
    failed |= mine->data[thread] != round + before;
    failed |= muster_raise_flag(cta, (uint64_t)&previous->taken, round);
    failed |= muster_wait_flag(comm, cta, (uint64_t)&mine->taken, round, LONG_NS, -1, LABEL);
    if (failed) mine->wrong = 1;
  }
  mine->early[thread] =
      muster_wait_flag(comm, cta, (uint64_t)&mine->full, ROUNDS + 1, SHORT_NS, sender, LABEL);
  mine->refused[thread] = muster_wait_flag(comm, cta, 0, 1, SHORT_NS, sender, LABEL);
}

__attribute__((nvptx_kernel)) void swap_values(muster_device_comm_t comm, muster_window_t window) {
  const int32_t thread = muster_coop_rank(muster_coop_cta());
  const int32_t rank = muster_team_rank(comm, MUSTER_TEAM_LSA);
  const int32_t size = muster_team_size(comm, MUSTER_TEAM_LSA);
  const uint64_t offset = offsetof(Window, mailboxes);
  Window* mine = (Window*)muster_local_pointer(window, 0);
  uint64_t* values = mine->values[thread];

  for (int32_t round = 0; round < ROUNDS; ++round) {
    uint32_t failed =
        muster_mailbox_send(comm, window, offset, THREADS, thread, VALUE(rank, round, thread));
    failed |= muster_mailbox_receive(comm, window, offset, THREADS, thread, (uint64_t)values,
                                     LONG_NS, LABEL);
    for (int32_t peer = 0; peer < size; ++peer)
      failed |= values[peer] != VALUE(peer, round, thread);
    if (failed) mine->wrong = 1;
  }
  mine->refused[thread] = muster_mailbox_send(comm, window, offset, THREADS, THREADS + thread, 0);
  if (rank == 0) return;
  if (muster_mailbox_send(comm, window, offset, THREADS, thread, 0) != 0) mine->wrong = 1;
  mine->early[thread] = muster_mailbox_receive(comm, window, offset, THREADS, thread,
                                               (uint64_t)values, SHORT_NS, LABEL);
}
