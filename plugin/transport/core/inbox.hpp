// Everything that has come from one peer and has not yet taken effect.
#pragma once

#include <array>
#include <optional>

#include "core/regions.hpp"
#include "core/staging_share.hpp"
#include "network/network.hpp"

namespace muster::transport {

/// Puts messages back in order and takes each through three steps: its payload is *fetched*, its
/// write and signal are *applied* to the memory, and it has *landed* once the memory has done them.
class Inbox {
 public:
  explicit Inbox(const Regions& regions) : regions_(regions) {}

  /// Returns false for a number that was seen before or lies beyond the window.
  bool accept(const Message& message, std::unique_ptr<Payload> payload);

  /// Fetches and applies what it can. Throws a Refusal for a message that breaks the rules.
  void advance();

  /// The next message in order, once it has landed.
  std::optional<Message> take_landed();

  /// Applies nothing more, and frees what the network and the memory are done with.
  void drop();

  std::uint64_t landed() const { return landed_; }
  bool awaits_peer() const { return applied_ < fetched_; }
  bool is_empty() const { return count_ == 0; }
  /// Whether a payload could not be fetched. Nothing after it is applied.
  bool has_failed() const { return has_failed_; }

 private:
  struct Entry {
    Message message;
    std::unique_ptr<Payload> payload;
    Extent target;
    Buffer buffer;
    Transfer transfer = Transfer::done;
    bool is_written = false;
    Extent signal;
    Ticket ticket;
  };

  std::optional<Entry>& slot(std::uint64_t number) { return slots_[number % window]; }
  bool fetch_next();
  bool apply_next();
  bool apply_signal(Entry& entry);
  bool may_use(const Memory& memory) const;
  void queued(Entry& entry, const Memory& memory, Ticket ticket);

  const Regions& regions_;
  std::array<std::optional<Entry>, window> slots_;
  std::size_t count_ = 0;
  std::uint64_t landed_ = 0;
  std::uint64_t applied_ = 0;
  std::uint64_t fetched_ = 0;
  StagingShare share_;
  const Memory* last_memory_ = nullptr;
  Ticket last_ticket_;
  bool has_failed_ = false;
};

}  // namespace muster::transport
