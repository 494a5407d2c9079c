/* One thread of each rank, exchanging packets. Models detail/mailbox_protocol.hpp and
 * packet_format.hpp.
 *
 * Checked: every piece of every value that a rank takes is of this round, so nobody leaves early
 * and nothing is torn or overwritten; nobody waits for ever; only a call out of turn is refused. */

#ifndef RANKS
#define RANKS 2
#endif
#ifndef PIECES
#define PIECES 2
#endif
#ifndef ROUNDS
#define ROUNDS 4
#endif
#ifndef TIMEOUTS
#define TIMEOUTS 1
#endif

#include "memory.pml"
#include "spin.pml"

/* What is written whole: a flag, and data. Stores to one piece land in order. */
typedef Piece {
  byte flag, data;
  chan stores = [2] of { byte, byte }
}

#define ROW (RANKS * PIECES)
Piece pieces[RANKS * 2 * ROW];
#define set ((state & 2) != 0)
#define piece(owner, number) pieces[((owner) * 2 + set) * ROW + (number)]
#define polled_piece piece(_pid, item)
#define STORES_LAND :: polled_piece.stores ? polled_piece.flag, polled_piece.data

byte state_words[RANKS] = FIRST_EPOCH;
#define state_word state_words[_pid]

hidden byte takes_this_round, refused_only_out_of_turn;

/* The data is the round, from 1. */
inline post() {
  round++;
  for (item : 0 .. ROW - 1) {
    assert(nfull(piece(item / PIECES, _pid * PIECES + item % PIECES).stores));
    piece(item / PIECES, _pid * PIECES + item % PIECES).stores ! state, round
  }
  item = 0
}

inline take() {
  takes_this_round = polled_piece.data == round;
  assert(takes_this_round)
}

inline poll_all() {
  do
  :: item < ROW ->
    do
    STORES_LAND
    :: polled_piece.flag == state -> take(); item++; break
    :: polled_piece.flag != state && timeouts_left > 0 -> timeouts_left--; goto timed_out
    :: polled_piece.flag != state && abort_flag -> goto gone
    od
  :: else -> item = 0; break
  od
}

/* A slow wait keeps no letter, and reads each again with no look at its flags. */
inline read_again() {
  for (item : 0 .. ROW - 1) {
    do
    STORES_LAND
    :: take(); break
    od
  }
  item = 0
}

inline expect(allowed) {
  state = state_word;
  refused_only_out_of_turn = allowed;
  assert(refused_only_out_of_turn)
}

active [RANKS] proctype thread() {
  byte state, round, item;
  bit has_sent;

resume:
  do
  :: !has_sent && round == ROUNDS -> goto gone
  :: atomic { !has_sent && round < ROUNDS && !abort_flag -> abort_flag = 1; goto gone }  /* it dies */
  :: atomic {
      has_sent || round < ROUNDS ->
      if
      :: has_sent -> expect(state % 2 != 0)
      :: else -> expect(state % 2 == 0); state = plus(state, 1); post(); has_sent = 1
      fi
    }
    atomic { poll_all() }
    atomic { read_again(); state_word = plus(state, 1); state = 0; has_sent = 0 }
  od;

  /* The round stays open, as after send(), and receive() goes on with it. */
timed_out:
  atomic {
    state_word = state;
    state = 0;
    item = 0;
    goto resume
  }

gone:
  skip
}
