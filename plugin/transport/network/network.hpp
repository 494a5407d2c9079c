// The network end: carries headers and payloads between ranks, reliably but in any order.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "base/immovable.hpp"

namespace muster::transport {

/// The network updates this during a call to it. While it is busy, neither it nor the bytes that
/// it stands for may move.
enum class Transfer { done, busy, failed };

enum class Delivery {
  push,  ///< the payload travels with the header
  pull   ///< it stays with the sender, whose transfer is busy until the receiver has fetched it
};

/// The data of a message that has arrived.
class Payload : Immovable {
 public:
  virtual ~Payload() = default;
  virtual std::size_t size() const = 0;
  /// At most once.
  virtual void fetch(std::byte* target, Transfer& transfer) = 0;
};

/// Belongs to one communicator and is used under its lock.
class Network : Immovable {
 public:
  class Receiver {
   public:
    /// Anyone may have sent this. `payload` is null if there is none.
    virtual void on_message(std::span<const std::byte> header,
                            std::unique_ptr<Payload> payload) = 0;
    /// The peer has hung up or cannot be reached. May come more than once.
    virtual void on_lost(int peer, const std::string& why) = 0;

   protected:
    ~Receiver() = default;
  };

  virtual ~Network() = default;

  virtual void send(int peer, std::span<const std::byte> header, std::span<const std::byte> payload,
                    Delivery delivery, Transfer& transfer) = 0;

  /// Moves transfers on and hands over what has arrived. Does not wait.
  virtual void poll(Receiver& receiver) = 0;

  /// Looks for peers that have gone. Costs a system call.
  virtual void check(Receiver& receiver) = 0;

  /// The peer loses this rank, and transfers with it soon end.
  virtual void disconnect(int peer) = 0;
};

}  // namespace muster::transport
