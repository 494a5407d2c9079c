// The memory end: how the core reads, writes and signals one kind of memory.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <unordered_map>

#include "base/immovable.hpp"
#include "base/time.hpp"
#include "memory/buffer.hpp"

namespace muster::transport {

/// The most that one read or write moves. Longer transfers are cut into chunks.
inline constexpr std::size_t max_chunk = 512 << 10;
/// A chunk up to this size takes only a small slot of staging.
inline constexpr std::size_t small_chunk = 8 << 10;

/// Says when queued work has taken effect. A default ticket is done.
class Ticket {
 public:
  Ticket() = default;
  Ticket(const std::atomic<std::uint64_t>& counter, std::uint64_t goal)
      : counter_(&counter), goal_(goal) {}

  /// The acquire pairs with the release that advances the counter after the work.
  bool done() const {
    return counter_ == nullptr || counter_->load(std::memory_order_acquire) >= goal_;
  }

 private:
  const std::atomic<std::uint64_t>* counter_ = nullptr;
  std::uint64_t goal_ = 0;
};

/// The last values of signal words that nobody but the transport changes.
using SignalCache = std::unordered_map<const std::byte*, std::uint64_t>;

/// Writes take effect in the order of the calls. So do signals, each after all earlier writes.
/// Belongs to one communicator and is used under its lock. After a call has thrown, every ticket
/// counts as done, and nothing can be trusted to have been read or written.
class Memory : Immovable {
 public:
  struct Reading {
    Buffer buffer;  ///< holds the bytes once `ticket` is done
    Ticket ticket;
  };

  virtual ~Memory() = default;

  /// Starts to bring bytes where the CPU can read them. Returns nothing while staging is short.
  virtual std::optional<Reading> read(std::byte* source, std::size_t size) = 0;

  /// Where the CPU should leave bytes for `target`. Returns nothing while staging is short.
  virtual std::optional<Buffer> reserve(std::byte* target, std::size_t size) = 0;

  /// Delivers a reserved buffer, which the caller keeps until the ticket is done.
  virtual Ticket write(std::byte* target, const Buffer& buffer) = 0;

  /// Adds to an aligned 64-bit word. `cache` is null if the application may change the word.
  virtual Ticket signal(std::byte* word, std::uint64_t amount, SignalCache* cache) = 0;

  /// Starts, as one batch, whatever the calls above have left queued.
  virtual void submit() = 0;

  /// Called now and then, with the time since the last call. Throws if the memory is out of order.
  virtual void check(Duration elapsed) = 0;
};

}  // namespace muster::transport
