/* One direction of a link of the transport plugin. Models core/outbox.cpp and core/inbox.cpp.
 *
 * Each operation is a put that is pushed or pulled, to host or device memory, with or without a
 * signal in either. The network delivers in any order. The sender may give up at any time and reuse
 * its sources, and what is pulled after that is rubbish.
 *
 * Checked: puts land in order, a signal follows all earlier data and vouches for no rubbish, and
 * everything lands unless the sender gives up. */

#ifndef OPERATIONS
#define OPERATIONS 3
#endif
#ifndef WINDOW
#define WINDOW 2
#endif

typedef Packet {
  unsigned operation : 3;
  bit has_data, is_pulled, data_on_device;
  bit has_signal, signal_on_device;
  bit accepted, transferred, is_rubbish, is_written
}

Packet packets[2 * OPERATIONS];  /* by number */

/* Outbox */
byte posted, numbered, acknowledged, retired, pulls_started, pulls_finished;
chan held = [OPERATIONS] of { byte, bit };  /* operation, signal_on_device */
byte pulls_before[OPERATIONS], held_sent;   /* for each signal that was held, in order */
bit may_give_up, gave_up;

/* Inbox */
byte fetched, applied, landed;
chan device = [2 * OPERATIONS] of { byte, bit };  /* queued work: a packet, and whether its signal */

/* What the application sees. */
byte puts_landed, intact_puts, signals_due;
hidden byte puts_land_in_order, signal_follows_intact_data;

#define window_has_room (!gave_up && numbered - acknowledged < WINDOW)
#define first_held_is_free (len(held) > 0 && pulls_before[held_sent] <= pulls_finished)
#define may_use(on_device) (on_device || len(device) == 0)
#define fetches_in_place(n) (packets[n].has_data && !packets[n].data_on_device)

inline put_lands(n) {
  puts_land_in_order = packets[n].operation == puts_landed;
  assert(puts_land_in_order);
  intact_puts = intact_puts + (intact_puts == puts_landed && !packets[n].is_rubbish);
  puts_landed++
}

inline signal_lands(n) {
  signal_follows_intact_data = intact_puts > packets[n].operation;
  assert(signal_follows_intact_data);
  signals_due--
}

/* Lets states that differ only in the past be one. */
inline forget(n) {
  packets[n].operation = 0;
  packets[n].has_data = 0;
  packets[n].data_on_device = 0;
  packets[n].has_signal = 0;
  packets[n].signal_on_device = 0;
  packets[n].is_rubbish = 0
}

inline either(choice) {
  if
  :: choice = 0
  :: choice = 1
  fi
}

inline send_next_operation() {
  packets[numbered].operation = posted;
  packets[numbered].has_data = 1;
  either(packets[numbered].is_pulled);
  either(packets[numbered].data_on_device);
  pulls_started = pulls_started + packets[numbered].is_pulled;
  if
  :: true
  :: signals_due++;
    either(flag);
    if
    :: pulls_finished < pulls_started ->  /* hold_back */
      pulls_before[held_sent + len(held)] = pulls_started;
      held ! posted, flag
    :: else -> packets[numbered].has_signal = 1; packets[numbered].signal_on_device = flag
    fi;
    flag = 0
  fi;
  posted++;
  numbered++
}

inline send_held_signal() {
  held ? number, flag;
  pulls_before[held_sent] = 0;
  held_sent++;
  packets[numbered].operation = number;
  packets[numbered].has_signal = 1;
  packets[numbered].signal_on_device = flag;
  numbered++;
  number = 0;
  flag = 0
}

/* An option for each packet of a window of up to 3. */
#define ANY_PACKET(action) action(landed) action(landed + 1) action(landed + 2)

#define ARRIVES(n) \
  :: d_step { n < numbered && !packets[n].accepted -> packets[n].accepted = 1 }

#define FETCH_ENDS(n) \
  :: d_step { n < fetched && !packets[n].transferred -> \
       packets[n].transferred = 1; \
       packets[n].is_rubbish = packets[n].is_pulled && gave_up; \
       if :: fetches_in_place(n) -> put_lands(n) :: else fi }

active proctype link() {
  byte number;
  bit flag;

  either(may_give_up);  /* a sender that can always give up never deadlocks */
  do
  /* Outbox::send */
  :: atomic { window_has_room && posted < OPERATIONS -> send_next_operation() }
  :: d_step { window_has_room && first_held_is_free -> send_held_signal() }
  /* Outbox::retire: a pull ends at the sender after it has ended at the receiver. */
  :: d_step {
      retired < numbered && (!packets[retired].is_pulled || packets[retired].transferred) ->
      pulls_finished = pulls_finished + packets[retired].is_pulled;
      packets[retired].is_pulled = 0;
      retired++
    }
  :: d_step { acknowledged < landed -> acknowledged = landed }
  :: d_step { may_give_up -> may_give_up = 0; gave_up = 1 }

  ANY_PACKET(ARRIVES)
  /* Inbox::fetch_next */
  :: d_step {
      fetched < numbered && packets[fetched].accepted &&
      (!fetches_in_place(fetched) || (applied == fetched && may_use(0))) -> fetched++
    }
  ANY_PACKET(FETCH_ENDS)
  /* Inbox::apply_next, for the write and then for the signal */
  :: d_step {
      applied < fetched && packets[applied].transferred && !packets[applied].is_written ->
      packets[applied].is_written = 1;
      if
      :: packets[applied].data_on_device -> device ! applied, 0
      :: else
      fi
    }
  :: d_step {
      applied < fetched && packets[applied].is_written &&
      (!packets[applied].has_signal || may_use(packets[applied].signal_on_device)) ->
      if
      :: packets[applied].has_signal && packets[applied].signal_on_device -> device ! applied, 1
      :: packets[applied].has_signal && !packets[applied].signal_on_device -> signal_lands(applied)
      :: else
      fi;
      applied++
    }
  /* The copy engine */
  :: d_step {
      device ? number, flag;
      if
      :: flag -> signal_lands(number)
      :: else -> put_lands(number)
      fi;
      number = 0;
      flag = 0
    }
  /* Inbox::take_landed */
  :: d_step { landed < applied && !device ?? [eval(landed), _] -> forget(landed); landed++ }

  :: gave_up || (puts_landed == OPERATIONS && signals_due == 0) -> break
  od
}
