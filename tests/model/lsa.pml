/* Models detail/lsa_protocol.hpp, on teams of LSA_SIZE neighbouring ranks. */

#define lsa_first (_pid - _pid % LSA_SIZE)
#define lsa_peer(i) (lsa_first + (i) + (lsa_first + (i) >= _pid))

/* In device memory, where every call reads it. No session has a copy. */
byte epochs[RANKS] = FIRST_EPOCH;
#define own_epoch epochs[_pid]

#if MULTIMEM

/* A multicast add reaches each copy on its own. */
Counter multimem[RANKS];

/* A fast rank's next add may stand in for a slow rank's last, so every rank passes the chain on. */
#define needed(wanted) true

inline lsa_send(release, allowed) {
  fence_release(needed(release));
  own_epoch = plus(own_epoch, allowed * LSA_SIZE);
  for (item : 0 .. allowed * LSA_SIZE - 1) { post_add(multimem[lsa_first + item], released) }
  item = 0
}

inline lsa_wait(acquire) {
  do
  ADDS_LAND(multimem[_pid])
  POLL(multimem[_pid], own_epoch)
  od;
  end_step(needed(acquire))
}

#else

/* Stores to one word land in order, and each replaces what the word carried. */
typedef Slot {
  byte value = FIRST_EPOCH;
  bit carries;
  chan stores = [2 + REFUSALS] of { byte, bit }
}

Slot inboxes[RANKS * LSA_SIZE];
#define slot(owner, sender) inboxes[(owner) * LSA_SIZE + (sender) % LSA_SIZE]
#define polled_slot slot(_pid, lsa_peer(item))

/* A round that is not allowed stores the old epoch again. */
inline lsa_send(release, allowed) {
  fence_release(release);
  own_epoch = plus(own_epoch, allowed);
  for (item : 0 .. LSA_SIZE - 2) {
    assert(len(slot(lsa_peer(item), _pid).stores) < 2 + REFUSALS);  /* no rank is two rounds ahead */
    slot(lsa_peer(item), _pid).stores ! own_epoch, released
  }
  item = 0
}

inline lsa_wait(acquire) {
  do
  :: item < LSA_SIZE - 1 ->
    do
    :: polled_slot.stores ? polled_slot.value, polled_slot.carries
    POLL(polled_slot, own_epoch)
    od
  :: else -> end_step(acquire); break
  od
}

#endif
