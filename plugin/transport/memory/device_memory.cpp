#include "memory/device_memory.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <new>
#include <thread>
#include <utility>

namespace muster::transport {
namespace {

constexpr std::size_t small_slots = 127;  // with the rest, just under 10 MiB
constexpr std::size_t large_slots = 8;
constexpr std::size_t counter_size = 64;  // a cache line of its own
constexpr std::size_t word_size = sizeof(std::uint64_t);
constexpr std::size_t signals_per_fetch = 128;

std::span<std::byte> cut(std::span<std::byte>& storage, std::size_t size) {
  return std::exchange(storage, storage.subspan(size)).first(size);
}

std::atomic<std::uint64_t>& cut_counter(std::span<std::byte>& storage) {
  return *new (cut(storage, counter_size).data()) std::atomic<std::uint64_t>(0);
}

Error stuck(Duration patience) {
  return Error(Fault::system, "the GPU has not finished a copy for ", to_text(patience),
               "; see whether nvidia-smi reports a fault");
}

}  // namespace

DeviceMemory::Lane::Lane(CopyEngine::Queue lane_queue, std::span<std::byte>& storage)
    : queue(lane_queue),
      finished(cut_counter(storage)),
      small(storage, small_slots, small_chunk),
      large(storage, large_slots, max_chunk) {}

std::optional<Buffer> DeviceMemory::Lane::take(std::size_t size) {
  return (size <= small_chunk ? small : large).take(size);
}

Ticket DeviceMemory::Lane::ticket() {
  has_work = true;
  return {finished, submitted + 1};
}

std::size_t DeviceMemory::staging_size() {
  return 2 * (counter_size + small_slots * small_chunk + large_slots * max_chunk) + counter_size +
         signals_per_fetch * word_size;
}

DeviceMemory::DeviceMemory(std::unique_ptr<CopyEngine> engine, Duration patience)
    : engine_(std::move(engine)),
      patience_(patience),
      unused_staging_(engine_->staging()),
      reads_(CopyEngine::Queue::reads, unused_staging_),
      writes_(CopyEngine::Queue::writes, unused_staging_),
      fetches_finished_(cut_counter(unused_staging_)),
      fetched_words_(cut(unused_staging_, signals_per_fetch * word_size)) {}

/// Keeps Memory's promise that a failure leaves no ticket open.
template <class Work>
auto DeviceMemory::guarded(Work work) {
  try {
    if (failed_) throw Error(Fault::system, "the GPU has failed before; restart the job");
    return work();
  } catch (...) {
    failed_ = true;
    signals_.clear();
    for (Lane* lane : {&reads_, &writes_}) {
      lane->has_work = false;
      lane->finished = std::numeric_limits<std::uint64_t>::max();
    }
    throw;
  }
}

std::optional<Memory::Reading> DeviceMemory::read(std::byte* source, std::size_t size) {
  std::optional<Buffer> buffer = reads_.take(size);
  if (!buffer) return std::nullopt;
  guarded([&] { engine_->copy_out(reads_.queue, buffer->bytes(), source); });
  Reading reading{std::move(*buffer), reads_.ticket()};
  // The network can start on a large chunk while the next is still being copied.
  if (size == max_chunk) guarded([&] { submit(reads_); });
  return reading;
}

std::optional<Buffer> DeviceMemory::reserve(std::byte*, std::size_t size) {
  return writes_.take(size);
}

Ticket DeviceMemory::write(std::byte* target, const Buffer& buffer) {
  guarded([&] { engine_->copy_in(target, buffer.bytes()); });
  return writes_.ticket();
}

Ticket DeviceMemory::signal(std::byte* word, std::uint64_t amount, SignalCache* cache) {
  if (signals_.size() == signals_per_fetch) submit();
  if (!signals_.empty() && signals_.back().word == word && signals_.back().cache == cache) {
    signals_.back().amount += amount;
  } else {
    signals_.push_back({word, amount, cache});
  }
  return writes_.ticket();
}

void DeviceMemory::submit() {
  if (!reads_.has_work && !writes_.has_work) return;
  guarded([&] {
    submit(reads_);
    submit_writes_and_signals();
  });
}

void DeviceMemory::submit(Lane& lane) {
  if (std::exchange(lane.has_work, false)) {
    engine_->mark(lane.queue, lane.finished, ++lane.submitted);
  }
}

// A copy engine can store but not add, so a signal is the store of a sum. Where the old value is
// not known it is read first, and nobody else may signal on this device until the sum has landed.
void DeviceMemory::submit_writes_and_signals() {
  const bool must_fetch = !std::ranges::all_of(signals_, &Signal::is_cached);
  std::unique_lock exclusive(engine_->signal_mutex(), std::defer_lock);
  SignalCache fetched;
  if (must_fetch) {
    exclusive.lock();
    fetched = fetch_unknown_words();
  }
  for (const Signal& signal : signals_) {
    if (signal.cache != nullptr && !signal.is_cached()) {
      signal.cache->emplace(signal.word, fetched.at(signal.word));
    }
    const std::uint64_t sum = (signal.cache != nullptr ? *signal.cache : fetched).at(signal.word) +=
        signal.amount;
    engine_->copy_in(signal.word, std::as_bytes(std::span(&sum, 1)));
  }
  signals_.clear();
  submit(writes_);
  if (must_fetch) await({writes_.finished, writes_.submitted});
}

SignalCache DeviceMemory::fetch_unknown_words() {
  std::vector<const std::byte*> words;
  for (const Signal& signal : signals_) {
    if (signal.is_cached() || std::ranges::find(words, signal.word) != words.end()) continue;
    // On the queue of writes, because an earlier put may have reset the word.
    engine_->copy_out(writes_.queue, fetched_words_.subspan(words.size() * word_size, word_size),
                      signal.word);
    words.push_back(signal.word);
  }
  engine_->mark(writes_.queue, fetches_finished_, ++fetches_submitted_);
  await({fetches_finished_, fetches_submitted_});

  SignalCache values;
  for (std::size_t i = 0; i < words.size(); ++i) {
    std::memcpy(&values[words[i]], &fetched_words_[i * word_size], word_size);
  }
  return values;
}

void DeviceMemory::await(Ticket ticket) {
  constexpr Duration between_checks = std::chrono::milliseconds(10);
  // Counts steps, so that time during which this process was stopped is not held against the GPU.
  for (Duration waited{}; waited < patience_; waited += between_checks) {
    for (const auto next = Clock::now() + between_checks; Clock::now() < next;) {
      if (ticket.done()) return;
      std::this_thread::yield();
    }
    engine_->check();
  }
  throw stuck(patience_);
}

void DeviceMemory::check(Duration elapsed) {
  if (failed_) return;
  guarded([&] {
    check(reads_, elapsed);
    check(writes_, elapsed);
  });
}

void DeviceMemory::check(Lane& lane, Duration elapsed) {
  const std::uint64_t finished = lane.finished;
  if (std::exchange(lane.finished_at_check, finished) != finished || finished == lane.submitted) {
    lane.stuck_for = {};
    return;
  }
  engine_->check();
  lane.stuck_for += elapsed;
  if (lane.stuck_for >= patience_) throw stuck(patience_);
}

}  // namespace muster::transport
