// How ranks find each other. A UCX address does not fit NCCL's handle, so every pair of ranks
// swaps addresses over a TCP connection, and UCX hears of nobody who has not shown the key.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "network/key.hpp"
#include "network/socket.hpp"

namespace muster::transport {

/// What a rank publishes through NCCL.
struct Handle {
  /// Changes with anything that ranks send each other.
  static constexpr std::uint64_t this_protocol = 0x4d55'5354'4552'0001;  // "MUSTER", version 1

  std::uint64_t protocol = this_protocol;
  Key key;
  SocketAddress address;
};

struct Contact {
  std::vector<std::byte> address;
  /// Stays open and silent, so the kernel reports the peer's death whichever path the data takes.
  Socket lifeline;
};

class Rendezvous {
 public:
  /// Listens on a free port of this address.
  explicit Rendezvous(const SocketAddress& address);

  const Handle& handle() const { return handle_; }

  /// Collective: gives `address` to every rank and returns theirs. This rank's has no lifeline.
  std::vector<Contact> meet(std::span<const Handle> handles, int rank,
                            std::span<const std::byte> address, Duration timeout) const;

 private:
  Handle handle_;
  Socket listener_;
};

}  // namespace muster::transport
