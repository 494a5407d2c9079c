// Host bytes on their way to or from the network, and the fixed pools that lend them.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/immovable.hpp"

namespace muster::transport {

class BufferPool;

/// Either a slot of a pool, which goes back with the buffer, or a piece of a host region itself.
class Buffer {
 public:
  Buffer() = default;
  Buffer(std::byte* data, std::size_t size, BufferPool* pool = nullptr)
      : data_(data, {pool}), size_(size) {}

  std::span<std::byte> bytes() const { return {data_.get(), data_ ? size_ : 0}; }
  bool is_staging() const { return data_.get_deleter().pool != nullptr; }

 private:
  struct GiveBack {
    BufferPool* pool;
    void operator()(std::byte* slot) const;
  };

  std::unique_ptr<std::byte, GiveBack> data_;
  std::size_t size_ = 0;
};

class BufferPool : Immovable {
 public:
  /// Cuts `slots` slots of `slot_size` bytes off the front of `storage`.
  BufferPool(std::span<std::byte>& storage, std::size_t slots, std::size_t slot_size) {
    for (std::size_t slot = 0; slot < slots; ++slot) free_.push_back(&storage[slot * slot_size]);
    storage = storage.subspan(slots * slot_size);
  }

  /// Lends the slot that came back last, which is the likeliest to be in cache.
  std::optional<Buffer> take(std::size_t size) {
    if (free_.empty()) return std::nullopt;
    std::byte* slot = free_.back();
    free_.pop_back();
    return Buffer(slot, size, this);
  }

 private:
  friend Buffer;
  std::vector<std::byte*> free_;
};

inline void Buffer::GiveBack::operator()(std::byte* slot) const {
  if (pool != nullptr) pool->free_.push_back(slot);
}

}  // namespace muster::transport
