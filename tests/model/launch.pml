/* Streams of kernels, whose CTAs count themselves. Models detail/tally.hpp.
 *
 * Each rank has CTAS processes, of which a launch uses the first few. */

#define rank (_pid / CTAS)
#define place (_pid % CTAS)

#define WHOLE 4
#define first_share(count) (WHOLE - ((count) - 1))
#define share (place == 0 -> first_share(grid[rank]) : 1)

byte grid[RANKS];
bit running[RANKS * CTAS];
bit stream_knows[RANKS];  /* what a kernel's CTAs knew, the next kernel's know */

inline start_grid() {
  if
  :: grid[rank] = 1
  :: CTAS > 1 -> grid[rank] = 2
  :: CTAS > 2 -> grid[rank] = 3
  fi;
  for (item : 0 .. grid[rank] - 1) { running[rank * CTAS + item] = 1 }
  item = 0
}

inline enter_cta() { data_thread_knows = stream_knows[rank] }

#define runs(cta) ((cta) < CTAS && running[rank * CTAS + (cta) % CTAS])
#define kernel_has_ended (!runs(0) && !runs(1) && !runs(2))

/* The stream learns at the kernel's end, since a CTA that starts late is ordered after no other. */
bit exited_knows[RANKS];

inline exit_cta() {
  running[_pid] = 0;
  exited_knows[rank] = exited_knows[rank] | data_thread_knows | flag_thread_knows;
  stream_knows[rank] = stream_knows[rank] | (kernel_has_ended & exited_knows[rank]);
  data_thread_knows = 0;
  flag_thread_knows = 0;
  released = 0
}
