// This rank's dealings with one peer, which may be itself.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "core/inbox.hpp"
#include "core/outbox.hpp"

namespace muster::transport {

struct Put {
  struct Signal {
    Place word;
    std::uint64_t amount = 0;
  };

  Place source;
  Place target;
  std::uint64_t size = 0;
  std::optional<Signal> signal;
};

struct Get {
  Place source;
  Place target;
  std::uint64_t size = 0;
};

/// A link fails as a whole and for good. From then on nothing is sent or applied, and requests
/// complete at once: since nothing overtakes lost data, no signal vouches for it.
class Link : Immovable {
 public:
  enum class State {
    open,
    closed,  ///< the peer has said goodbye, or has gone after this rank did
    failed
  };

  using ErrorHandler = std::function<void(const std::string&)>;

  Link(const Route& route, const Regions& regions, ErrorHandler on_error);

  void put(const Put& put, Completion completion);
  /// A get of nothing completes when all earlier puts and signals have landed.
  void get(const Get& get, Completion completion);
  /// `size` is empty if this rank could not register.
  void announce(RegionId region, std::optional<std::uint64_t> size);
  void say_goodbye();

  /// Returns false for a message that does not fit in.
  bool on_message(const Message& message, std::unique_ptr<Payload> payload);
  void on_lost(const std::string& why);

  /// One step for each direction. Both leave work queued in the memories.
  void send();
  void receive();
  /// Called now and then, with the time since the last call.
  void check(Duration elapsed, Duration stall_timeout);

  void fail(const std::string& why);
  /// Ends the link without a word.
  void hang_up();

  int peer() const { return peer_; }
  State state() const { return state_; }
  bool has_said_hello() const { return inbox_.landed() > 0; }
  /// Whether all that this rank has sent has landed, or never will.
  bool is_delivered() const;
  bool is_idle() const { return outbox_.is_empty() && inbox_.is_empty(); }
  /// Grows whenever a message takes effect at either end.
  std::uint64_t movement() const { return outbox_.acknowledged() + inbox_.landed(); }

  /// The sizes of the peer's regions, for the communicator to take. Empty if it could not register.
  std::map<RegionId, std::optional<std::uint64_t>> announcements;

 private:
  struct PendingGet {
    Extent target;
    Completion completion;
  };

  void on_landed(const Message& message);
  void on_goodbye();
  void end(State state);
  void watch_for_stall(Duration elapsed, Duration timeout);

  Network& network_;
  int peer_;
  const Regions& regions_;
  ErrorHandler on_error_;
  Outbox outbox_;
  Inbox inbox_;
  std::deque<PendingGet> gets_;
  State state_ = State::open;
  bool has_said_goodbye_ = false;
  std::optional<std::string> loss_;
  Duration lost_for_{};
  std::uint64_t last_answer_ = 0;
  Duration stalled_for_{};
};

}  // namespace muster::transport
