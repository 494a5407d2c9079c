// Memory that the CPU addresses: the network reads and writes it in place.
#pragma once

#include "memory/memory.hpp"

namespace muster::transport {

class HostMemory final : public Memory {
 public:
  static bool can_reach(const std::byte* address);

  std::optional<Reading> read(std::byte* source, std::size_t size) override {
    return Reading{Buffer(source, size), {}};
  }

  std::optional<Buffer> reserve(std::byte* target, std::size_t size) override {
    return Buffer(target, size);
  }

  Ticket write(std::byte*, const Buffer&) override { return {}; }

  Ticket signal(std::byte* word, std::uint64_t amount, SignalCache*) override {
    // Pairs with the acquire load of whoever waits for the signal.
    std::atomic_ref(*reinterpret_cast<std::uint64_t*>(word))
        .fetch_add(amount, std::memory_order_release);
    return {};
  }

  void submit() override {}
  void check(Duration) override {}
};

}  // namespace muster::transport
