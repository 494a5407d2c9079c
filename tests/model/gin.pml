/* Models detail/gin_protocol.hpp and gin_schedule.hpp. */

/* The members: the rail, or every rank for the full Put fence. Each set has its own signals. */
#define stride (fence == PUT -> 1 : LSA_SIZE)
#define size (RANKS / stride)
#define member (_pid / stride)
#define world_rank(m) (_pid % stride + (m) * stride)
#define first_signal (stride < LSA_SIZE -> RANKS / LSA_SIZE : 0)

/* GinStep, for up to three steps. */
#define puts (fence != NONE)
#define direct (puts || size <= FAN_OUT)
#define span (step == 0 -> 1 : (step == 1 -> FAN_OUT : FAN_OUT * FAN_OUT))
#define within_reach ((size - 1) / span)
#define last_step (direct || within_reach < FAN_OUT)
#define peers (direct -> size - 1 + puts : (last_step -> within_reach : FAN_OUT - 1))
#define receiver(p) ((member + ((p) + 1) * span) % size)
#define sender(p) ((member + size - ((p) + 1) * span) % size)
#define slot_out(p) (direct -> member : size + step * (FAN_OUT - 1) + (p))
#define slot_in(p) (direct -> sender(p) : size + step * (FAN_OUT - 1) + (p))

#define SIGNALS (RANKS + 3)  /* on each context: enough for every case that is checked */

/* Roll: each peer on each context. */
#define contexts (puts -> CONTEXTS : 1)
#define roll_count (peers * contexts)
#define item_peer (item / contexts)
#define item_context (item % contexts)
#define signal_at(rank, number) (((rank) * CONTEXTS + item_context) * SIGNALS + first_signal + (number))
#define item_target world_rank(receiver(item_peer))
#define signal_in signal_at(_pid, slot_in(item_peer))

Counter signals[RANKS * CONTEXTS * SIGNALS];
byte shadows[RANKS * CONTEXTS * SIGNALS] = FIRST_EPOCH;

/* A put lands as late as it may: with the first strong signal that follows it on its route. */
#define follows_the_put (_pid == 0 && witness == A_PUT && put_target == item_target && put_context == item_context)

inline gin_send(release) {
  fence_release(release);
  for (item : 0 .. roll_count - 1) {
    word = signal_at(item_target, slot_out(item_peer));
    post_add(signals[word], released || follows_the_put);
    word = signal_in;
    shadows[word] = plus(shadows[word], 1)
  }
  word = 0;
  item = 0
}

inline gin_wait_for_step(acquire) {
  do
  :: item < roll_count ->
    word = signal_in;
    do
    ADDS_LAND(signals[word])
    POLL(signals[word], shadows[word])
    od
  :: else -> break
  od;
  word = (last_step -> acquire : relays) || puts;
  end_step(word);
  word = 0
}
