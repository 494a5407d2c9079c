/* Models detail/lsa_protocol.hpp, on teams of LSA_SIZE neighbouring ranks. */

#define lsa_first (_pid - _pid % LSA_SIZE)
#define lsa_peer(i) (lsa_first + (i) + (lsa_first + (i) >= _pid))

byte stored_epoch[RANKS] = FIRST_EPOCH;

#if MULTIMEM

/* A multicast add reaches each copy on its own. */
Counter multimem[RANKS];

inline lsa_arrive(release) {
  epoch = plus(epoch, LSA_SIZE);
  fence_release(release);
  for (item : 0 .. LSA_SIZE - 1) { post_add(multimem[lsa_first + item], released) }
  item = 0;
  stored_epoch[_pid] = epoch
}

inline lsa_wait(acquire) {
  do
  ADDS_LAND(multimem[_pid])
  POLL(multimem[_pid], epoch)
  od;
  end_step(acquire)
}

#else

/* Stores to one word land in order, and each replaces what the word carried. */
typedef Slot {
  byte value = FIRST_EPOCH;
  bit carries;
  chan stores = [2] of { byte, bit }
}

Slot inboxes[RANKS * LSA_SIZE];
#define slot(owner, sender) inboxes[(owner) * LSA_SIZE + (sender) % LSA_SIZE]
#define polled_slot slot(_pid, lsa_peer(item))

inline lsa_arrive(release) {
  epoch = plus(epoch, 1);
  fence_release(release);
  for (item : 0 .. LSA_SIZE - 2) {
    assert(len(slot(lsa_peer(item), _pid).stores) < 2);  /* no rank is two rounds ahead */
    slot(lsa_peer(item), _pid).stores ! epoch, released
  }
  item = 0;
  stored_epoch[_pid] = epoch
}

inline lsa_wait(acquire) {
  do
  :: item < LSA_SIZE - 1 ->
    do
    :: polled_slot.stores ? polled_slot.value, polled_slot.carries
    POLL(polled_slot, epoch)
    od
  :: else -> end_step(acquire); break
  od
}

#endif
