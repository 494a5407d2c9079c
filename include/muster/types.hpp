// The values that barrier calls take and return. Plain C++17, for host and device code.
#pragma once

#include <cstdint>
#include <type_traits>

#include "muster/detail/prologue.hpp"

namespace muster {

/// What a barrier promises about ordinary loads and stores, at system scope.
///
/// Members may differ, except where they pass on each other's writes: in a hierarchical or log-step
/// barrier. docs/contracts.md gives that limit.
enum class Order : std::uint32_t {
  relaxed = 0,  ///< nothing: the ranks only meet
  acquire = 1,  ///< after wait, this coop sees what the members that released wrote before arrive
  release = 2,  ///< what this coop wrote before arrive is published to the members that acquire
  acq_rel = 3,  ///< both; the default
  /// For data that earlier kernels of the members' streams wrote to their own GPUs: `acquire`, with
  /// no release fence. It rests on practice, not on the PTX memory model: see docs/contracts.md.
  kernel_boundary = acquire,
};

/// What a barrier promises about GIN operations. Combine with `|`. All members pass the same fence.
enum class Fence : std::uint32_t {
  none = 0,
  put = 1,       ///< puts that members posted to this rank before they arrived have landed
  get = 2,       ///< gets that this coop posted before it arrived have landed
  all = 3,       ///< put and get; the default
  rail_put = 4,  ///< in a Barrier, `put` narrowed to puts within the outer team; elsewhere `put`
};

MUSTER_HOST_DEVICE constexpr Fence operator|(Fence a, Fence b) {
  return static_cast<Fence>(static_cast<std::uint32_t>(a) | static_cast<std::uint32_t>(b));
}

/// A set of ranks, as seen from the calling rank.
enum class Team : std::int32_t {
  lsa = 0,    ///< the ranks whose memory this rank can address
  rail = 1,   ///< the ranks that hold this rank's position in each LSA team
  world = 2,  ///< every rank
};

/// The team at `position` in the list that was given when attaching.
MUSTER_HOST_DEVICE constexpr Team declared_team(int position) {
  return Team{position < 0 ? -1 : 3 + position};
}

/// An inner team, joined by memory, and an outer team, joined by GIN.
enum class Hierarchy : std::int32_t {
  world = 0,     ///< the LSA team and the rail: every rank
  lsa = 0x3FFE,  ///< for a GridBarrier only: the LSA team, and no network or fences
};

/// The hierarchy at `position` in the list that was given when attaching.
MUSTER_HOST_DEVICE constexpr Hierarchy declared_hierarchy(int position) {
  return Hierarchy{position < 0 ? -1 : 1 + position};
}

/// The GIN context that a session's fences cover: one, as in `GinContext{2}`, or all.
enum class GinContext : std::int32_t { all = -1 };

/// A number that every member must give a round, such as a layer's, or a hash of a call's
/// arguments.
struct Tag {
  std::uint32_t value;

  template <class Integer, std::enable_if_t<std::is_integral_v<Integer>, int> = 0>
  MUSTER_HOST_DEVICE constexpr explicit Tag(Integer number)
      : value(static_cast<std::uint32_t>(number)) {
    static_assert(sizeof number <= sizeof value, "A tag has 32 bits: hash a longer number");
  }
};

/// How long a wait may take. The default is no limit, and so is a negative count.
class Timeout {
 public:
  constexpr Timeout() = default;

  MUSTER_HOST_DEVICE static constexpr Timeout nanoseconds(std::uint64_t n) { return {n, 1}; }
  MUSTER_HOST_DEVICE static constexpr Timeout microseconds(std::uint64_t n) { return {n, 1000}; }
  MUSTER_HOST_DEVICE static constexpr Timeout milliseconds(std::uint64_t n) { return {n, 1000000}; }
  MUSTER_HOST_DEVICE static constexpr Timeout seconds(std::uint64_t n) { return {n, 1000000000}; }

  /// A fraction is kept, to the nanosecond. NaN is no limit.
  template <class Real, std::enable_if_t<std::is_floating_point_v<Real>, int> = 0>
  MUSTER_HOST_DEVICE static constexpr Timeout nanoseconds(Real n) {
    return rounded(n);
  }
  template <class Real, std::enable_if_t<std::is_floating_point_v<Real>, int> = 0>
  MUSTER_HOST_DEVICE static constexpr Timeout microseconds(Real n) {
    return rounded(n * 1e3);
  }
  template <class Real, std::enable_if_t<std::is_floating_point_v<Real>, int> = 0>
  MUSTER_HOST_DEVICE static constexpr Timeout milliseconds(Real n) {
    return rounded(n * 1e6);
  }
  template <class Real, std::enable_if_t<std::is_floating_point_v<Real>, int> = 0>
  MUSTER_HOST_DEVICE static constexpr Timeout seconds(Real n) {
    return rounded(n * 1e9);
  }

  MUSTER_HOST_DEVICE constexpr bool limited() const { return nanoseconds_ != unlimited; }
  MUSTER_HOST_DEVICE constexpr std::uint64_t in_nanoseconds() const { return nanoseconds_; }

 private:
  static constexpr std::uint64_t unlimited = ~std::uint64_t{0};

  // 292 years and more count as no limit, so that adding a limit to a clock cannot overflow.
  MUSTER_HOST_DEVICE constexpr Timeout(std::uint64_t count, std::uint64_t unit)
      : nanoseconds_(count > unlimited / 2 / unit ? unlimited : count * unit) {}

  MUSTER_HOST_DEVICE static constexpr Timeout rounded(double count) {
    if (count < 0) return {};
    // NOLINTNEXTLINE(bugprone-incorrect-roundings): it is positive, and llround is not constexpr
    return count < 1e19 ? nanoseconds(static_cast<std::uint64_t>(count + 0.5)) : Timeout();
  }

  std::uint64_t nanoseconds_ = unlimited;
};

/// What a launch does with a set of tile flags.
enum class FlagRole : std::uint32_t { producer = 1, consumer = 2, both = 3 };

/// What TileFlags::wait() waits for. A flag does not say who should raise it, so the caller does.
struct TileWait {
  Timeout timeout;
  std::uint32_t least = 1;  ///< the count that each flag must reach, unless it is set
  int sender = -1;  ///< the world rank that a timeout and the roll call name for the first, or -1
  std::uint32_t per_sender = 0;  ///< after so many flags it is the next rank; with 0, never
};

enum class StatusCode : std::uint32_t {
  ok = 0,
  timed_out = 1,     ///< the round is still open: call wait again, unless timeouts are final
  aborted = 2,       ///< the host aborted; the barrier is of no use until Comm::reset()
  bad_argument = 3,  ///< a coop, team, index, context or fence is unusable, or a call out of turn
  broken = 4,        ///< timeouts are final, and a call has failed on some rank: see Comm::reset()
  mismatch = 5,      ///< the members gave the round different tags; the round is over
};

/// The result of a call. Every thread of the coop gets the same one.
class Status {
 public:
  /// Ranks are numbered below this.
  static constexpr int max_ranks = (1 << 20) - 1;
  static constexpr int bit_count = 23;

  constexpr Status() = default;
  MUSTER_HOST_DEVICE constexpr Status(StatusCode code, int late_rank = -1)
      : bits_(static_cast<std::uint32_t>(code) << 20 |
              (late_rank < 0 ? 0 : max_ranks - late_rank)) {}

  /// True for StatusCode::ok.
  MUSTER_HOST_DEVICE constexpr explicit operator bool() const { return bits_ == 0; }
  MUSTER_HOST_DEVICE constexpr StatusCode code() const { return StatusCode{bits_ >> 20}; }

  /// After a timeout, the world rank that the coop was waiting for (the lowest, if its threads
  /// waited for several). If broken, a rank where a call failed. Otherwise -1.
  MUSTER_HOST_DEVICE constexpr int late_rank() const {
    const int distance = static_cast<int>(bits_ & max_ranks);
    return distance == 0 ? -1 : max_ranks - distance;
  }

  /// The status as the C interfaces' muster_status_t: 0 for ok, larger for graver.
  MUSTER_HOST_DEVICE constexpr std::uint32_t bits() const { return bits_; }
  MUSTER_HOST_DEVICE static constexpr Status from_bits(std::uint32_t bits) {
    Status status;
    status.bits_ = bits;
    return status;
  }

  MUSTER_HOST_DEVICE friend constexpr bool operator==(Status a, Status b) {
    return a.bits_ == b.bits_;
  }
  MUSTER_HOST_DEVICE friend constexpr bool operator!=(Status a, Status b) { return !(a == b); }

 private:
  std::uint32_t bits_ = 0;
};

}  // namespace muster

#include "muster/detail/epilogue.hpp"
