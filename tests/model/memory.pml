/* Weak ordering, as causality in the PTX memory model. Models detail/ptx.cuh and coop.cuh.
 *
 * The protocols never look at data, so one write, the witness, stands for all. A thread may read it
 * only if it "knows" it, and comes to know it only through a whole chain: coop sync, release fence,
 * flag, poll, acquire fence, coop sync. A coop is two threads: one has the data, one the flags. */

#define THREADS bit data_thread_knows, flag_thread_knows, released, polled

inline coop_sync() {
  flag_thread_knows = flag_thread_knows | data_thread_knows;
  data_thread_knows = flag_thread_knows
}

/* Whatever the flag thread sends from here on carries `released`. */
inline fence_release(wanted) { released = released | ((wanted) & flag_thread_knows) }

inline acquire_polled(wanted) {
  flag_thread_knows = flag_thread_knows | ((wanted) & polled);
  polled = 0
}

/* Epochs have 8 bits, and start just before they wrap. */
#define FIRST_EPOCH 254
#define plus(value, amount) (((value) + (amount)) & 255)
#define reached(value, target) ((((value) - (target)) & 255) < 128)

/* A word that others add to. Adds land at any time and in any order. */
typedef Counter {
  byte value = FIRST_EPOCH;
  bit carries;
  unsigned plain_adds : 3;   /* in flight */
  unsigned carrying_adds : 3
}

inline post_add(counter, carrying) {
  if
  :: carrying -> counter.carrying_adds++
  :: else -> counter.plain_adds++
  fi
}

/* Only a word's reader can tell when something lands, so that happens as an option of its loop. */
#define ADDS_LAND(counter) \
  :: d_step { counter.plain_adds > 0 -> counter.plain_adds--; counter.value = plus(counter.value, 1) } \
  :: d_step { counter.carrying_adds > 0 -> counter.carrying_adds--; counter.carries = 1; \
              counter.value = plus(counter.value, 1) }
