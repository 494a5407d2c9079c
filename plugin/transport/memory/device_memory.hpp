// Memory that only a copy engine reaches: data passes through a fixed amount of staging.
#pragma once

#include <memory>
#include <vector>

#include "memory/copy_engine.hpp"
#include "memory/memory.hpp"

namespace muster::transport {

class DeviceMemory final : public Memory {
 public:
  /// How much staging the engine must have.
  static std::size_t staging_size();

  /// An engine that finishes nothing for `patience` has failed.
  DeviceMemory(std::unique_ptr<CopyEngine> engine, Duration patience);

  std::optional<Reading> read(std::byte* source, std::size_t size) override;
  std::optional<Buffer> reserve(std::byte* target, std::size_t size) override;
  Ticket write(std::byte* target, const Buffer& buffer) override;
  Ticket signal(std::byte* word, std::uint64_t amount, SignalCache* cache) override;
  void submit() override;
  void check(Duration elapsed) override;

 private:
  /// One direction: a queue of the engine, its staging, and how far it has got. The directions
  /// share no staging, so two ranks that flood each other can always receive.
  struct Lane {
    Lane(CopyEngine::Queue lane_queue, std::span<std::byte>& storage);
    std::optional<Buffer> take(std::size_t size);
    Ticket ticket();

    CopyEngine::Queue queue;
    std::atomic<std::uint64_t>& finished;  ///< batches; the engine advances it
    std::uint64_t submitted = 0;
    bool has_work = false;
    std::uint64_t finished_at_check = 0;
    Duration stuck_for{};
    BufferPool small;
    BufferPool large;
  };

  struct Signal {
    bool is_cached() const { return cache != nullptr && cache->contains(word); }

    std::byte* word;
    std::uint64_t amount;
    SignalCache* cache;
  };

  template <class Work>
  auto guarded(Work work);
  void submit(Lane& lane);
  void submit_writes_and_signals();
  SignalCache fetch_unknown_words();
  void await(Ticket ticket);
  void check(Lane& lane, Duration elapsed);

  std::unique_ptr<CopyEngine> engine_;
  Duration patience_;
  std::span<std::byte> unused_staging_;
  Lane reads_;
  Lane writes_;
  std::atomic<std::uint64_t>& fetches_finished_;
  std::uint64_t fetches_submitted_ = 0;
  std::span<std::byte> fetched_words_;
  std::vector<Signal> signals_;
  bool failed_ = false;
};

}  // namespace muster::transport
