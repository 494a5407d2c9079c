/* A hardware barrier among warps: a named one, an mbarrier, or a cluster's. It counts arrivals, no
 * matter whose. A warp needs the variables WARP. */

#define WARP bit knows, phase

typedef Hardware {
  byte count;
  bit parity;
  bit votes, releases;  /* so far in this phase */
  bit result, carries   /* of the last phase */
}

inline hardware_arrive(barrier, warps, vote, release) {
  d_step {
    phase = barrier.parity;
    barrier.count++;
    barrier.votes = barrier.votes | (vote);
    barrier.releases = barrier.releases | ((release) & knows);
    if
    :: barrier.count == warps ->
      barrier.result = barrier.votes;
      barrier.carries = barrier.carries | barrier.releases;
      barrier.count = 0;
      barrier.votes = 0;
      barrier.parity = !barrier.parity
    :: else
    fi
  }
}

inline hardware_wait(barrier) {
  barrier.parity != phase -> knows = knows | barrier.carries; phase = 0
}

inline hardware_sync(barrier, warps, vote, release) {
  hardware_arrive(barrier, warps, vote, release);
  hardware_wait(barrier)
}
