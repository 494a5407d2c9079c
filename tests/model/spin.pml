/* The wait loop. Models spin() in detail/spin.hpp. */

bit abort_flag;
byte timeouts_left = TIMEOUTS;  /* a limit, because a wait that can always time out never deadlocks */

/* The ways out of the loop for one flag. */
#define POLL(flag, target) \
  :: atomic { reached(flag.value, target) -> polled = polled | flag.carries; item++; break } \
  :: atomic { !reached(flag.value, target) && timeouts_left > 0 -> timeouts_left--; goto timed_out } \
  :: atomic { !reached(flag.value, target) && abort_flag -> goto gone }

/* The end of a wait for a step's flags: the acquire, and the coop's vote. */
inline end_step(acquire) {
  acquire_polled(acquire);
  coop_sync();
  item = 0
}
