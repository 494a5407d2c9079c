// The protocols that the tests run on, and the round check that most of them use.
#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <ostream>
#include <thread>
#include <vector>

#include "seam/cluster.hpp"

namespace muster::seam {

struct Variant {
  const char* name;
  Layout settings;
  Fence fence = Fence::none;

  /// A hierarchy gets the smallest LSA teams that make it one.
  Layout layout(int ranks) const {
    Layout result = settings;
    result.ranks = ranks;
    result.lsa_size = settings.gin_contexts == 0 ? ranks : 1;
    if (settings.kind != Kind::gin && settings.gin_contexts > 0) {
      for (int size = ranks / 2; size > 1; --size) {
        if (ranks % size == 0) result.lsa_size = size;
      }
    }
    return result;
  }

  friend std::ostream& operator<<(std::ostream& out, const Variant& variant) {
    return out << variant.name;
  }
};

inline std::vector<Variant> variants() {
  constexpr Kind gin = Kind::gin;
  constexpr Kind hierarchical = Kind::hierarchical;
  return {
      {"lsa", {}},
      {"multimem", {.multimem = true}},
      {"gin", {.kind = gin, .gin_contexts = 2}},
      {"gin_fenced", {.kind = gin, .gin_contexts = 2}, Fence::all},
      {"gin_put", {.kind = gin, .gin_contexts = 1}, Fence::put},
      {"gin_as_nccl", {.kind = gin, .gin_contexts = 2, .fan_out = 0}},
      {"gin_log_step", {.kind = gin, .gin_contexts = 1, .fan_out = 2}},
      {"hierarchical", {.kind = hierarchical, .gin_contexts = 2}},
      {"hierarchical_fenced", {.kind = hierarchical, .gin_contexts = 1}, Fence::all},
      {"hierarchical_put", {.kind = hierarchical, .gin_contexts = 1}, Fence::put},
      {"hierarchical_log_step_multimem",
       {.kind = hierarchical, .multimem = true, .gin_contexts = 1, .fan_out = 2, .rail_only = true},
       Fence::get},
      {"gin_compact_fenced", {.kind = gin, .gin_contexts = 2, .compact = true}, Fence::all},
      {"hierarchical_compact_put",
       {.kind = hierarchical, .gin_contexts = 1, .compact = true},
       Fence::put},
      {"hierarchical_without_gin", {.kind = hierarchical}, Fence::all},
  };
}

/// MUSTER_TEST_SCALE multiplies the number of rounds, seeds and launches.
inline int scaled(int count) { return count * setting("MUSTER_TEST_SCALE", 1); }

inline void be_late() { std::this_thread::sleep_for(std::chrono::milliseconds(1)); }

/// Lets threads wait for each other without ordering their memory accesses.
class Tally {
 public:
  void add() { count_.fetch_add(1, std::memory_order_relaxed); }
  void await(int count) const {
    seam::await("other threads", [&] { return count_.load(std::memory_order_relaxed) >= count; });
  }

 private:
  std::atomic<int> count_ = 0;
};

/// A plain word for each thread of each rank. A rank that leaves early finds an old value, and
/// ThreadSanitizer reports a read that no chain of fences orders after the write.
class Slots {
 public:
  Slots(int ranks, int threads) : ranks_(ranks), threads_(threads), words_(ranks * threads) {}

  void write(const Place& place, int round) {
    words_[place.rank * threads_ + place.coop.rank()] = round;
  }

  /// Reads, on each rank, the word of another thread than the caller's counterpart.
  void check(const Place& place, int round) const { check(place, round, {0, 1, ranks_}); }

  void check(const Place& place, int round, Strided team) const {
    for (int member = 0; member < team.size; ++member) {
      const int rank = team.first + member * team.stride;
      const int word = words_[rank * threads_ + (place.coop.rank() + 1) % threads_];
      EXPECT_EQ(word, round) << "rank " << place.rank << " reads rank " << rank;
    }
  }

 private:
  int ranks_;
  int threads_;
  std::vector<int> words_;
};

class OnEachVariant : public testing::TestWithParam<Variant> {
 protected:
  static Layout layout(int ranks) { return GetParam().layout(ranks); }
  static Fence fence() { return GetParam().fence; }

  static Status sync(Barrier& barrier, Timeout timeout = {}) {
    return barrier.sync(Order::acq_rel, fence(), timeout);
  }
  static Status arrive(Barrier& barrier) { return barrier.arrive(Order::acq_rel, fence()); }
  static Status wait(Barrier& barrier, Timeout timeout = {}) {
    return barrier.wait(Order::acq_rel, timeout);
  }

  static void round_check(Barrier& barrier, Slots& slots, const Place& place, int round) {
    slots.write(place, round);
    EXPECT_TRUE(sync(barrier));
    slots.check(place, round);
    EXPECT_TRUE(sync(barrier));
  }

  /// One launch of round checks, in each of which another rank is late.
  static void check_rounds(Cluster& cluster, int threads, int rounds, const Target& target = {}) {
    const int ranks = cluster.layout().ranks;
    Slots slots(ranks, threads);
    cluster.launch(1, threads, [&](const Place& place) {
      const auto barrier = cluster.open(place, target);
      for (int round = 1; round <= rounds; ++round) {
        if (place.rank == round % ranks) be_late();
        round_check(*barrier, slots, place, round);
      }
    });
  }
};

}  // namespace muster::seam
