// The wires between the ranks. Messages land late and in any order that GIN allows: the only rule
// is that a strong signal follows the earlier puts of its route.
#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <random>
#include <span>
#include <vector>

#include "seam/patience.hpp"

namespace muster::seam {

struct Route {
  int from;
  int to;
  int context = 0;

  bool operator==(const Route&) const = default;
};

class Fabric {
 public:
  using Delay = std::chrono::microseconds;

  Fabric(int ranks, bool strong_signals, std::uint32_t seed);

  /// Fills `destination` with `value`, no sooner than after `delay`. The fabric's writes are not
  /// ordered after anybody's reads, so each transfer needs words of its own.
  void put(Route route, std::span<std::uint32_t> destination, std::uint32_t value,
           Delay delay = {});

  /// The same, as the answer to a get that `route.from` has posted.
  void get(Route route, std::span<std::uint32_t> destination, std::uint32_t value,
           Delay delay = {});

  /// A put of one word that a peer polls.
  void put_word(Route route, std::uint32_t* destination, std::uint32_t value);
  void put_word(Route route, std::uint64_t* destination, std::uint64_t value);

  void signal(Route route, std::uint32_t& counter);

  /// How many messages there have been.
  std::uint64_t posted();

  /// Whether the route's gets among the first `messages` have landed. If so, it is an acquire, as
  /// NCCL's flush is.
  bool flushed(Route route, std::uint64_t messages);

  /// Picks a message at random, and lands it unless it has to wait or dawdles. One thread at a time
  /// may call it, and where that is a rank's thread ThreadSanitizer misses races.
  /// Returns whether a message landed.
  bool step();

  bool idle();

  /// What has happened so far. For use between launches.
  int signals_from(int rank) const { return signals_from_.at(rank); }
  int signals_past_puts() const { return signals_past_puts_; }

 private:
  enum class Kind { put, get, signal, word };

  struct Message {
    Kind kind;
    Route route;
    std::span<std::uint32_t> destination;
    std::uint32_t value;
    Clock::time_point due;
    std::uint64_t* wide_destination = nullptr;
    std::uint64_t wide_value = 0;
    std::uint64_t number = 0;
    bool dawdles = false;
  };

  void post(Message message);
  bool follows_a_put(const Message& signal) const;
  void land(const Message& message);

  const bool strong_signals_;
  std::vector<std::uint32_t> gets_landed_;  ///< for each rank

  std::mutex mutex_;  ///< guards the rest
  std::mt19937 random_;
  std::vector<Message> in_flight_;
  std::uint64_t posted_ = 0;
  int transfers_in_flight_ = 0;
  int signals_past_puts_ = 0;
  std::vector<int> signals_from_;
};

}  // namespace muster::seam
