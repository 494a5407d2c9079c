// The CPU as the protocols' Machine.
//
// ThreadSanitizer ignores bare fences, so each fence acts through the accesses that it orders. A
// release fence makes the thread's next stores release stores, and an acquire fence reads again,
// with acquire loads, the words that the thread has polled. Both reach only as far as the nearest
// coop sync, which is less than PTX grants: no fence can cover for one that a later step lacks.
// Only the vote that admits a round on the network lets a release through.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <functional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "seam/patience.hpp"

namespace muster::seam {

/// What lies at a multicast address: where the copies of its word are.
struct Multicast {
  std::uint32_t* first;
  std::ptrdiff_t stride;
  int count;
};

struct FenceCounts {
  int releases = 0;
  int acquires = 0;
};

class Cpu {
 public:
  static constexpr bool keeps_addresses = true;

  /// A plain load, so that ThreadSanitizer reports a store that is not ordered with it.
  static std::uint32_t load_own(const std::uint32_t* word) { return *word; }
  static auto load_four(const std::uint32_t* words) {
    struct {
      std::uint32_t x, y, z, w;
    } loaded{words[0], words[1], words[2], words[3]};
    return loaded;
  }
  static void store_sector(std::uint32_t* words, std::uint32_t x, std::uint32_t y,
                           std::uint32_t z) {
    commit(words, x);
    commit(words + 1, y);
    commit(words + 2, z);
  }
  static std::uint32_t peek(const std::uint32_t* word) { return *word; }

  template <class Word>
  static Word load_relaxed(const Word* word) {
    return atomic(word).load(std::memory_order_relaxed);
  }

  template <class Word>
  static void store_relaxed(Word* word, Word value) {
    if (thread().released) return atomic(word).store(value, std::memory_order_release);
    atomic(word).store(value, std::memory_order_relaxed);
  }

  static void load_pair(const std::uint64_t* words, std::uint64_t& first, std::uint64_t& second) {
    first = load_relaxed(words);
    second = load_relaxed(words + 1);
  }

  static void store_pair(std::uint64_t* words, std::uint64_t first, std::uint64_t second) {
    store_relaxed(words + 1, second);
    store_relaxed(words, first);
  }

  static void commit(std::uint32_t* word, std::uint32_t epoch) {
    atomic(word).store(epoch, std::memory_order_relaxed);
  }

  template <class Word>
  static void add_relaxed(Word* word, std::type_identity_t<Word> value) {
    if (thread().released) {
      atomic(word).fetch_add(value, std::memory_order_release);
    } else {
      atomic(word).fetch_add(value, std::memory_order_relaxed);
    }
  }

  static void add_unless_zero(std::uint64_t* word, std::uint32_t value) {
    if (value != 0) add_relaxed(word, value);
  }

  static void raise_relaxed(std::uint64_t* word, std::uint64_t least) {
    add_relaxed(word, 0);  // carries the release
    record_peak(word, least);
  }

  static bool swap_if(std::uint64_t* word, std::uint64_t expected, std::uint64_t value) {
    return atomic(word).compare_exchange_strong(expected, value, std::memory_order_acquire);
  }

  /// The GPU acquires either here or in acquire_polled(), so the CPU insists on both.
  template <class Word>
  static Word poll(const Word* word, bool acquire) {
    auto& polled = std::get<std::vector<const Word*>>(thread().polled);
    if (acquire && std::find(polled.begin(), polled.end(), word) == polled.end()) {
      polled.push_back(word);
    }
    return load_relaxed(word);
  }

  static void acquire_polled() {
    ++thread().fences.acquires;
    const auto acquire = [](const auto& words) {
      for (const auto* word : words)
        static_cast<void>(atomic(word).load(std::memory_order_acquire));
    };
    std::apply([&](const auto&... lists) { (acquire(lists), ...); }, thread().polled);
  }

  static void fence_release() {
    ++thread().fences.releases;
    thread().released = true;
  }

  static void fence() { fence_release(); }
  static void mark_notice() {}
  static void mark_admission() { thread().admitting = true; }
  static std::uint32_t after(std::uint32_t /*loaded*/, std::uint32_t value) { return value; }

  static std::uint64_t load_switch(const std::uint64_t* word) { return load_relaxed(word); }
  static void record(std::uint64_t* word, std::uint64_t value) {
    atomic(word).store(value, std::memory_order_relaxed);
  }
  static void record_pair(std::uint64_t* words, std::uint64_t first, std::uint64_t second) {
    record(words, first);
    record(words + 1, second);
  }
  static void record_sum(std::uint64_t* word, std::uint64_t value) {
    atomic(word).fetch_add(value, std::memory_order_relaxed);
  }
  static void record_peak(std::uint64_t* word, std::uint64_t least) {
    std::uint64_t found = load_relaxed(word);
    while (found < least &&
           !atomic(word).compare_exchange_weak(found, least, std::memory_order_relaxed)) {
    }
  }
  static std::uint32_t draw_number(std::uint32_t* count) {
    return atomic(count).fetch_add(1, std::memory_order_relaxed);
  }
  /// No two threads are in step.
  static std::uint32_t greatest_beside(std::uint32_t value) { return value; }
  static bool first_beside(const void* /*address*/) { return true; }

  static void await_earlier_kernels() {}  // launches never overlap

  static bool has_multimem() { return true; }

  /// Two adds reach all copies in the same order, unless one is delayed.
  static void multicast_increment(std::uint32_t* multicast) {
    static std::atomic<bool> busy;  // relaxed, so that it orders nothing else
    Multicast copies;
    std::memcpy(&copies, multicast, sizeof copies);
    const auto add_to = [&](int copy) { add_relaxed(copies.first + copy * copies.stride, 1); };
    const std::function<void()> delay = std::exchange(thread().multicast_delay, {});
    await("a multicast", [] { return !busy.exchange(true, std::memory_order_relaxed); });
    for (int copy = 0; copy < copies.count - (delay ? 1 : 0); ++copy) add_to(copy);
    busy.store(false, std::memory_order_relaxed);
    if (!delay) return;
    delay();
    add_to(copies.count - 1);
  }

  /// The calling thread's next multicast reaches the last copy only once `delay` has returned.
  static void delay_multicast(std::function<void()> delay) {
    thread().multicast_delay = std::move(delay);
  }

  static std::uint64_t nanoseconds() {
    return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
  }

  template <class T>
  static T pin(T value) {
    return value;
  }

  template <class T>
  static T hold(T value) {
    return value;
  }

  template <class T>
  static T opaque(T value) {
    return value;
  }

  static std::uint64_t afresh(std::uint64_t address) { return address; }

  static bool is_zero_by_now(std::uint32_t word) { return word == 0; }

  static void pause() { thread().backoff.pause("a flag"); }

  /// A coop calls this when it syncs.
  static void end_of_step() {
    if (!std::exchange(thread().admitting, false)) thread().released = false;
    thread().polled = {};
    thread().backoff = {};
  }

  /// The fences that the calling thread has issued.
  static FenceCounts fences() { return thread().fences; }

 private:
  struct ThreadState {
    bool admitting = false;
    bool released = false;
    std::tuple<std::vector<const std::uint32_t*>, std::vector<const std::uint64_t*>> polled;
    Backoff backoff;
    FenceCounts fences;
    std::function<void()> multicast_delay;
  };

  static ThreadState& thread() {
    thread_local ThreadState state;
    return state;
  }

  template <class Word>
  static std::atomic_ref<Word> atomic(const Word* word) {
    return std::atomic_ref<Word>(*const_cast<Word*>(word));
  }
};

}  // namespace muster::seam
