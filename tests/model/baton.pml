/* How one CTA takes a grid barrier's round over the network, for grid.pml. Models lead() in
 * detail/grid_session.hpp, and follow() and hand_back() in grid_protocol.hpp. */

typedef Baton {
  byte last = number_of(0);
  bit failed, held, carries
}

Baton batons[RANKS];
#define baton batons[rank]
#define has_crossed(wanted) (baton.last == (wanted) && !baton.failed && !baton.held)

bit fence_words[RANKS * 2];
#define fence_of(number) fence_words[rank * 2 + (number) % 2]
#define network_is_done (!needs_network(fence_of(whole_number)) || has_crossed(whole_number))

/* The hierarchical barrier, which barrier.pml checks, by what it promises. Its note lets the next
 * leader join an open round, without polling again what the last leader polled. */
mtype = { CLOSED, ARRIVED, POLLED };
mtype notes[RANKS] = CLOSED;
byte crossings[RANKS];
byte network_arrivals[ROUNDS + 2];
bit network_carries[ROUNDS + 2];
#define note notes[rank]
#define crossing crossings[rank]

inline hierarchical_sync(failure) {
  coop_sync();
  if
  :: note == CLOSED ->
    fence_release(true);
    crossing++;
    network_arrivals[crossing]++;
    network_carries[crossing] = network_carries[crossing] | released;
    note = ARRIVED
  :: else
  fi;
  do
  :: note == ARRIVED && network_arrivals[crossing] == RANKS ->
    polled = network_carries[crossing];
    end_step(true);
    note = POLLED
  :: note == POLLED -> note = CLOSED; failure = 0; break
  :: timeouts_left > 0 -> timeouts_left--; failure = 1; break
  :: abort_flag -> failure = 1; break
  od
}

inline hand_back(failure) {
  fence_release(true);
  baton.last = number;
  baton.failed = failure;
  baton.held = 0;
  baton.carries = released
}

inline read_baton() {
  polled = baton.carries;
  end_step(true)
}

inline lead() {
  read_baton();
  polled = tally(rank, rank, number).carries;
  end_step(true);
  hierarchical_sync(seen_failed)
}

/* Each atomic sequence is one access to the baton. A follower gives up only after a leader has. */
inline cross() {
  do
  :: atomic { !needs_network(fence_of(number)) -> break }
  :: atomic { needs_network(fence_of(number)) && has_crossed(number) -> read_baton(); break }
  :: atomic { baton.last == number && baton.failed && timeouts_left > 0 -> timeouts_left--; goto timed_out }
  :: atomic { baton.held && abort_flag -> goto gone }
  :: atomic {
      needs_network(fence_of(number)) && !baton.held && !has_crossed(number) ->
      seen_number = baton.last;
      seen_failed = baton.failed
    }
    if
    :: atomic {
        !baton.held && baton.last == seen_number && baton.failed == seen_failed ->
        baton.held = 1;
        seen_number = 0;
        seen_failed = 0;
        lead()
      }
      atomic {
        hand_back(seen_failed);
        if
        :: seen_failed && abort_flag -> goto gone
        :: seen_failed && !abort_flag -> seen_failed = 0; goto timed_out
        :: else -> break
        fi
      }
    :: atomic { else -> seen_number = 0; seen_failed = 0 }
    fi
  od
}
