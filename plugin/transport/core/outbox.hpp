// Everything on its way to one peer.
#pragma once

#include <deque>
#include <list>

#include "core/regions.hpp"
#include "core/request.hpp"
#include "core/staging_share.hpp"
#include "network/network.hpp"

namespace muster::transport {

/// How messages get to one peer.
struct Route {
  Network& network;
  int rank;  ///< this one
  int peer;
  Key peer_key;
  std::size_t push_limit;  ///< larger payloads are pulled
};

/// Cuts operations into chunks, reads them, and sends them as the window allows.
///
/// Data keeps its order. A message that tells the peer something about earlier data, such as a
/// signal, is held back until the peer has pulled all that data. Otherwise a peer that woke from a
/// long stall could pull bytes that this rank had given up on and reused, and then trust them.
/// Later data does not wait for a held message.
class Outbox {
 public:
  explicit Outbox(const Route& route) : route_(route) {}

  /// For a message that carries data, `message.size` may be anything and `source` holds the data.
  /// `completion` goes when the source can be reused.
  void post(const Message& message, Extent source = {}, Completion completion = {});

  /// Starts to read sources.
  void read();
  /// Sends what is ready. `landed` is how many of the peer's messages have taken effect.
  void send(std::uint64_t landed);
  /// Tells the peer `landed` now, if it is at least `threshold` more than the peer knows.
  void acknowledge(std::uint64_t landed, std::uint64_t threshold);
  /// Lets go of what has been sent. Returns false if a transfer has failed.
  bool retire();

  void on_acknowledged(std::uint64_t count);

  /// Completes every request and sends nothing more. `retire` frees the rest in time.
  void drop();

  std::uint64_t acknowledged() const { return acknowledged_; }
  bool awaits_peer() const { return acknowledged_ < numbered_; }
  bool is_empty() const {
    return operations_.empty() && reading_.empty() && held_.empty() && sending_.empty();
  }

 private:
  struct Operation {
    Message message;  ///< what is left of it
    Extent source;
    Completion completion;
  };

  struct Packet {
    Message message;
    Completion completion;
    std::shared_ptr<Region> source;
    Memory::Reading data;
    std::uint64_t pulls_before = 0;  ///< for a held packet
    Header header{};
    Transfer transfer = Transfer::done;
  };

  bool is_pulled(const Packet& packet) const {
    return packet.data.buffer.bytes().size() > route_.push_limit;
  }
  bool window_has_room() const { return numbered_ - acknowledged_ < window; }
  bool read_chunk(Operation& operation, Packet& packet);
  void hold_back(Packet& packet);
  void transmit_first(std::list<Packet>& queue, std::uint64_t landed);

  Route route_;
  std::deque<Operation> operations_;
  // A packet moves between these by splicing, because the network points into it.
  std::list<Packet> reading_;
  std::list<Packet> held_;
  std::list<Packet> sending_;
  StagingShare share_;
  std::uint64_t numbered_ = 0;
  std::uint64_t acknowledged_ = 0;
  std::uint64_t reported_landed_ = 0;
  std::uint64_t pulls_started_ = 0;
  std::uint64_t pulls_finished_ = 0;
};

}  // namespace muster::transport
