/* Models detail/gin_protocol.hpp in the compact layout, in place of gin.pml. */

/* The members: the rail, or every rank for the full Put fence. Both sets share their signals. */
#define inner_size (fence == PUT -> LSA_SIZE : 1)
#define stride (LSA_SIZE / inner_size)
#define size (RANKS / stride)
#define world_rank(m) (_pid % stride + (m) * stride)

/* GinStep::compact, for up to four members. */
#define doublings(count) ((count) > 2 -> 2 : (count) - 1)
#define puts (fence != NONE)
#define outer_steps doublings(RANKS / LSA_SIZE)
#define log_steps (outer_steps + doublings(inner_size))
#define log_step (step - puts)
#define raises_counter (log_step < 0)
#define awaits_counter (log_step == log_steps)
#define last_step (log_step == log_steps - !puts)
#define span (log_step < outer_steps -> inner_size << log_step : 1 << (log_step - outer_steps))

#define SIGNALS 4  /* on each context: two counters, and one for each log step */
#define signal_at(rank, context, number) (((rank) * CONTEXTS + (context)) * SIGNALS + (number))
#define turn(context) turns[_pid * CONTEXTS + (context)]
#define counter_of(context, turned) (turn(context) ^ (turned))

Counter signals[RANKS * CONTEXTS * SIGNALS];
byte shadows[RANKS * CONTEXTS * SIGNALS] = FIRST_EPOCH;
bit turns[RANKS * CONTEXTS];

/* A put lands as late as it may: with the first signal to a counter that follows it on its route. */
#define item_context (item % CONTEXTS)
#define item_target world_rank(item / CONTEXTS)
#define follows_the_put (_pid == 0 && witness == A_PUT && put_target == item_target && put_context == item_context)

inline gin_send(release) {
  fence_release(release);
  if
  :: raises_counter ->
    for (item : 0 .. size * CONTEXTS - 1) {
      word = signal_at(item_target, item_context, counter_of(item_context, 0));
      post_add(signals[word], released || follows_the_put)
    }
  :: awaits_counter ->
    for (item : 0 .. CONTEXTS - 1) {
      word = signal_at(_pid, item, counter_of(item, 0));
      shadows[word] = plus(shadows[word], size);
      turn(item) = !turn(item)
    }
  :: else ->
    word = signal_at(world_rank((_pid / stride + span) % size), 0, 2 + log_step);
    post_add(signals[word], released);
    word = signal_at(_pid, 0, 2 + log_step);
    shadows[word] = plus(shadows[word], 1)
  fi;
  word = 0;
  item = 0
}

inline gin_wait_for_step(acquire) {
  do
  :: item < (raises_counter -> 0 : (awaits_counter -> CONTEXTS : 1)) ->
    word = signal_at(_pid, item, (awaits_counter -> counter_of(item, 1) : 2 + log_step));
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
