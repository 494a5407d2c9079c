// The little that the transport asks of a device.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>

#include "base/immovable.hpp"

namespace muster::transport {

/// Two queues, each worked off in order, and a block of host memory that the device can reach.
/// Work may wait until its queue's next `mark`.
class CopyEngine : Immovable {
 public:
  enum class Queue { reads, writes };

  static bool is_one_store(const std::byte* target, std::size_t size) {
    return (size == 4 || size == 8) && reinterpret_cast<std::uintptr_t>(target) % size == 0;
  }

  virtual ~CopyEngine() = default;

  /// The host side of every copy, and every counter, lies in here.
  virtual std::span<std::byte> staging() = 0;

  virtual void copy_out(Queue queue, std::span<std::byte> target, const std::byte* source) = 0;

  /// On the queue of writes. What `is_one_store` is taken at once, and may lie anywhere.
  virtual void copy_in(std::byte* target, std::span<const std::byte> source) = 0;

  /// Sets `counter` to `value`, with release ordering, after all that the queue holds.
  virtual void mark(Queue queue, std::atomic<std::uint64_t>& counter, std::uint64_t value) = 0;

  /// Throws if the device has failed.
  virtual void check() = 0;

  /// Shared by all engines of one device, and held from reading a signal until it is written back.
  virtual std::mutex& signal_mutex() = 0;
};

}  // namespace muster::transport
