/* The all-reduce's inbox, with one slot for each peer. Models collectives/kernels/inbox.cuh, and the
 * exchange of signatures in doorbell.cuh.
 *
 * A launch is two CTAs. One exchanges signatures. The other sends a pack to every peer and takes
 * theirs, unless the launch has no use for the slot. Stores land at any time, and in order only
 * where they go to one place; a rank's stores to its own memory have landed when its launch ends.
 *
 * Checked: every pack that a rank takes, and its escaped word, is the one of this launch; nobody
 * waits for ever. */

#ifndef RANKS
#define RANKS 2
#endif
#ifndef LAUNCHES
#define LAUNCHES 5
#endif

/* What a launch sends. All ranks agree on IDLE, as they do on a message's size. */
#define IDLE 1
#define PLAIN 2
#define ESCAPED 3
byte kinds[LAUNCHES + 1];

/* A pack is `first` and `rest`, which are written whole. A launch's data is its number, from 1. */
#define ESCAPE 1
#define plain_word (launch + 1)
typedef Slot {
  byte first, rest, side;
  bit emptying, emptying_side;  /* the owner's stores of zero, in flight */
  chan packs = [2] of { byte, byte };
  chan sides = [2] of { byte }
}

Slot slots[RANKS * 2 * RANKS];
#define half (launch % 2)
#define slot(owner, sender) slots[((owner) * 2 + half) * RANKS + (sender)]
#define own_slot slot(rank, peer)

byte launches[RANKS];  /* the one that each rank is in, or has just ended */
byte signed_for[RANKS];  /* the last whose signature it has sent */
#define launch launches[rank]
bit comparing[RANKS];

hidden byte takes_this_launch;

proctype signatures(byte rank) {
  byte peer;
end:
  do
  :: atomic { comparing[rank] -> signed_for[rank] = launch }
    atomic {
      for (peer : 0 .. RANKS - 1) { signed_for[peer] >= launch }
      peer = 0;
      comparing[rank] = 0
    }
  od
}

inline post() {
  for (peer : 0 .. RANKS - 1) {
    if
    :: peer == rank
    :: else ->
      assert(nfull(slot(peer, rank).packs));
      if
      :: kinds[launch] == ESCAPED ->
        slot(peer, rank).sides ! launch;
        slot(peer, rank).packs ! ESCAPE, launch
      :: else -> slot(peer, rank).packs ! plain_word, launch
      fi
    fi
  }
  peer = 0
}

/* Only a slot's owner can tell when something lands, so that happens as an option of its loops. */
#define STORES_LAND \
  :: own_slot.packs ? own_slot.first, own_slot.rest \
  :: own_slot.sides ? own_slot.side

#define has_come (own_slot.first > ESCAPE || own_slot.first == ESCAPE && own_slot.side != 0)

inline take() {
  takes_this_launch = own_slot.rest == launch &&
    (own_slot.first == ESCAPE -> own_slot.side == launch : own_slot.first == plain_word);
  assert(takes_this_launch);
  own_slot.emptying_side = own_slot.first == ESCAPE;
  own_slot.emptying = 1
}

inline receive() {
  for (peer : 0 .. RANKS - 1) {
    do
    STORES_LAND
    :: peer == rank -> break
    :: peer != rank && has_come -> take(); break
    od
  }
  peer = 0
}

/* The zeros land as late as they can, which is when they do most harm. */
inline end_launch() {
  for (peer : 0 .. RANKS - 1) {
    do
    STORES_LAND
    :: break
    od;
    if
    :: own_slot.emptying -> own_slot.first = 0; own_slot.rest = 0; own_slot.emptying = 0
    :: else
    fi;
    if
    :: own_slot.emptying_side -> own_slot.side = 0; own_slot.emptying_side = 0
    :: else
    fi
  }
  peer = 0
}

proctype data(byte rank) {
  byte peer;
  do
  :: launch == LAUNCHES -> break
  :: atomic {
      launch < LAUNCHES ->
      launch++;
      comparing[rank] = 1;
      if
      :: kinds[launch] == 0 -> kinds[launch] = IDLE
      :: kinds[launch] == 0 -> kinds[launch] = PLAIN
      :: kinds[launch] == 0 -> kinds[launch] = ESCAPED
      :: else
      fi
    }
    if
    :: kinds[launch] == IDLE
    :: else ->
      atomic { post() }
      atomic { receive() }
    fi;
    atomic { !comparing[rank] -> end_launch() }
  od
}

init {
  byte index;
  atomic {
    for (index : 0 .. RANKS - 1) { run signatures(index); run data(index) }
  }
}
