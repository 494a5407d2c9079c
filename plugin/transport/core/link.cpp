#include "core/link.hpp"

#include <algorithm>
#include <utility>

namespace muster::transport {
namespace {

/// News of a peer's end can overtake its last messages, such as the signal of a final barrier.
constexpr Duration last_words = std::chrono::milliseconds(200);

}  // namespace

Link::Link(const Route& route, const Regions& regions, ErrorHandler on_error)
    : network_(route.network),
      peer_(route.peer),
      regions_(regions),
      on_error_(std::move(on_error)),
      outbox_(route),
      inbox_(regions) {
  outbox_.post({.kind = Kind::hello});
}

void Link::put(const Put& put, Completion completion) try {
  if (state_ != State::open || (put.size == 0 && !put.signal)) return;
  Message message{.kind = Kind::put, .place = put.target, .size = put.size};
  Extent source;
  if (put.size > 0) {
    source = regions_.local(put.source, put.size, "the source of a put");
    regions_.check_remote(peer_, put.target, put.size, "the target of a put");
  }
  if (put.signal) {
    regions_.check_remote_signal(peer_, put.signal->word);
    message.kind = Kind::put_signal;
    message.second_place = put.signal->word;
    message.value = put.signal->amount;
  }
  outbox_.post(message, std::move(source), std::move(completion));
} catch (const Refusal& refusal) {
  fail(refusal.what());
}

void Link::get(const Get& get, Completion completion) try {
  if (state_ == State::closed && get.size > 0) throw Refusal("a get came after it had closed");
  if (state_ != State::open) return;
  Extent target;
  if (get.size > 0) {
    target = regions_.local(get.target, get.size, "the target of a get");
    regions_.check_remote(peer_, get.source, get.size, "the source of a get");
  }
  gets_.push_back({std::move(target), std::move(completion)});
  outbox_.post(
      {.kind = Kind::get, .place = get.source, .size = get.size, .second_place = get.target});
} catch (const Refusal& refusal) {
  fail(refusal.what());
}

void Link::announce(RegionId region, std::optional<std::uint64_t> size) {
  if (state_ != State::open) return;
  outbox_.post({.kind = Kind::announce,
                .place = {region},
                .size = size.value_or(0),
                .value = size.has_value()});
}

void Link::say_goodbye() {
  has_said_goodbye_ = true;
  if (state_ == State::open) outbox_.post({.kind = Kind::goodbye});
}

bool Link::on_message(const Message& message, std::unique_ptr<Payload> payload) {
  if (state_ != State::open) return true;
  if (message.kind != Kind::ack && !inbox_.accept(message, std::move(payload))) return false;
  outbox_.on_acknowledged(message.acknowledged);
  return true;
}

void Link::on_lost(const std::string& why) {
  if (state_ != State::open || has_said_goodbye_) {
    hang_up();
  } else if (!loss_) {
    loss_ = why;
  }
}

void Link::hang_up() {
  if (state_ == State::open) end(State::closed);
  network_.disconnect(peer_);
}

void Link::send() {
  if (outbox_.is_empty()) return;
  if (!outbox_.retire()) on_lost("a send failed");
  if (state_ != State::open || loss_) return;
  outbox_.read();
  outbox_.send(inbox_.landed());
}

void Link::receive() try {
  if (state_ != State::open) inbox_.drop();
  if (state_ != State::open || inbox_.is_empty()) return;
  do {
    inbox_.advance();
    const std::optional<Message> message = inbox_.take_landed();
    if (!message) break;
    on_landed(*message);
  } while (state_ == State::open);
  if (inbox_.has_failed()) on_lost("a receive failed");
  if (state_ == State::open) outbox_.acknowledge(inbox_.landed(), window / 4);
} catch (const Refusal& refusal) {
  fail(concat("it sent a bad request: ", refusal.what()));
}

void Link::on_landed(const Message& message) {
  switch (message.kind) {
    case Kind::announce:
      announcements[message.place.region] =
          message.value != 0 ? std::optional(message.size) : std::nullopt;
      break;
    case Kind::get:
      // The goodbye tells the peer that this will not be answered.
      if (has_said_goodbye_) break;
      outbox_.post({.kind = Kind::last_reply, .place = message.second_place, .size = message.size},
                   message.size == 0
                       ? Extent()
                       : regions_.local(message.place, message.size, "the source of a get"));
      break;
    case Kind::last_reply:
      if (gets_.empty()) throw Refusal("a reply to no get");
      gets_.pop_front();
      break;
    case Kind::goodbye:
      on_goodbye();
      break;
    default:
      break;
  }
}

void Link::on_goodbye() {
  outbox_.acknowledge(inbox_.landed(), 1);
  const auto wants_data = [](const PendingGet& get) { return get.target.region != nullptr; };
  if (!has_said_goodbye_ && std::ranges::any_of(gets_, wants_data)) {
    fail("it closed before it answered a get");
  } else {
    end(State::closed);
  }
}

void Link::check(Duration elapsed, Duration stall_timeout) {
  if (state_ != State::open) return;
  if (!loss_) {
    outbox_.acknowledge(inbox_.landed(), 1);
    watch_for_stall(elapsed, stall_timeout);
    return;
  }
  lost_for_ += elapsed;
  if (lost_for_ >= last_words) {
    fail(concat(*loss_,
                " without a goodbye, so it has died or has given up on this rank; see its "
                "log, and abort the communicator"));
  }
}

void Link::watch_for_stall(Duration elapsed, Duration timeout) {
  const bool is_waiting = outbox_.awaits_peer() || inbox_.awaits_peer() || !gets_.empty();
  // A peer that sends but takes nothing in has stalled too.
  const std::uint64_t answer = outbox_.awaits_peer() ? outbox_.acknowledged() : movement();
  const bool has_answered = std::exchange(last_answer_, answer) != answer;
  stalled_for_ = is_waiting && !has_answered ? stalled_for_ + elapsed : Duration{};
  if (stalled_for_ >= timeout) {
    fail(concat("it has not answered for ", to_text(timeout),
                "; if it was only paused, raise MUSTER_TRANSPORT_STALL_TIMEOUT"));
  }
}

void Link::fail(const std::string& why) {
  if (state_ == State::failed) return;
  end(State::failed);
  network_.disconnect(peer_);
  on_error_(concat("dropping all traffic with rank ", peer_, ": ", why));
}

void Link::end(State state) {
  state_ = state;
  outbox_.drop();
  inbox_.drop();
  gets_.clear();
}

bool Link::is_delivered() const {
  return state_ != State::open || (outbox_.is_empty() && !outbox_.awaits_peer());
}

}  // namespace muster::transport
