// The host memory through which the host aborts waits, and kernels report stalls and failures.
#pragma once

#include <cstdint>

#include "muster/types.hpp"

#include "muster/detail/prologue.hpp"

namespace muster::detail {

/// Equal to muster_wait_kind_t.
enum class WaitKind : std::uint32_t {
  lsa,
  gin,
  hierarchical,
  stream,
  signal,
  flag,
  transfer,
  grid
};

/// Why a call was refused. Equal to muster_refusal_t. Some have two numbers to go with them.
enum class Refusal : std::uint32_t {
  none,
  coop,
  partial_coop,
  barrier,  ///< its index, team or context; or multimem before sm_90
  order,
  fence,
  round_open,
  no_round,
  tag,      ///< on NCCL's handles, or a wait whose tag, or lack of one, is not its arrive's
  sender,   ///< the sender
  label,    ///< the sender, and the label
  address,  ///< null or misaligned
  mailbox,  ///< the index, and the count
  context,
  peer,    ///< the peer
  signal,  ///< the signal; or the backend has no strong signals
  bounds,  ///< where the transfer ends and where its window does, in bytes, both saturated
  closed_comm,
  closed_buffer,
  skipped,   ///< a stream barrier's retry, after this many were refused unseen
  grid,      ///< its CTAs, and the most that it may have
  role,      ///< of tile flags, or they failed to open
  epoch,     ///< not every CTA opened the tile flags once, or the two roles are out of step
  flag,      ///< the first tile flag that does not exist, and their count
  count,     ///< an amount, a count to wait for or a packet's bytes; and the most that it may be
  lsa_peer,  ///< the peer, and the team's size
  helper,    ///< a helper warp's roles or cue, or a call by the wrong side
};

/// Which wait a report is about.
struct Label {
  /// The team of a session on NCCL's handles, which has no number.
  static constexpr std::uint32_t unnumbered = 0xFFFF;
  static constexpr std::uint32_t max_index = 0xFFFFFF;

  WaitKind kind;
  std::uint32_t team;
  std::uint32_t index;
};

/// "This wait lacks that rank." Each word is written whole, so the host needs no lock.
struct StallEntry {
  std::uint64_t key;  ///< 0 while unused
  std::uint64_t epoch_and_ticks;

  /// `late_rank` is -1 where the sender is unknown.
  MUSTER_HOST_DEVICE static constexpr std::uint64_t make_key(Label label, int late_rank) {
    const std::uint32_t high = (static_cast<std::uint32_t>(label.kind) + 1) << 28 |
                               label.team << 12 | (label.index & Label::max_index) >> 12;
    const std::uint32_t low = label.index << 20 | static_cast<std::uint32_t>(late_rank + 1);
    return std::uint64_t{high} << 32 | low;
  }

  static constexpr Label label(std::uint64_t key) {
    return {WaitKind{static_cast<std::uint32_t>(key >> 60) - 1},
            static_cast<std::uint32_t>(key >> 44) & Label::unnumbered,
            static_cast<std::uint32_t>(key >> 20) & Label::max_index};
  }

  static constexpr int late_rank(std::uint64_t key) {
    return static_cast<int>(key & Status::max_ranks) - 1;
  }
};

/// The first failure of its sort. Threads that find it empty at the same moment may each write it.
struct alignas(16) FailureEntry {
  std::uint64_t key;  ///< 0 while unused. From the top: 23 bits of status, 3 of kind, 14 of team
  std::uint64_t numbers;  ///< two, of 32 bits: this rank's tag and another, or a Refusal's
  std::uint64_t nanoseconds;

  /// A team or an index that is too large for its field fills it.
  MUSTER_HOST_DEVICE static constexpr std::uint64_t make_key(Status status, Label label) {
    const std::uint32_t team = label.team < 0x3FFF ? label.team : 0x3FFF;
    return std::uint64_t{status.bits() << 3 | static_cast<std::uint32_t>(label.kind)} << 38 |
           std::uint64_t{team} << 24 |
           (label.index < Label::max_index ? label.index : Label::max_index);
  }

  /// With a refusal's cause in place of its rank.
  constexpr Status status() const { return Status::from_bits(key >> 41); }
  constexpr Refusal refusal() const { return Refusal{status().bits() & Status::max_ranks}; }
  constexpr Label label() const {
    const auto team = static_cast<std::uint32_t>(key >> 24 & 0x3FFF);
    return {WaitKind{static_cast<std::uint32_t>(key >> 38 & 7)},
            team == 0x3FFF ? Label::unnumbered : team,
            static_cast<std::uint32_t>(key) & Label::max_index};
  }
};

/// Starts with a word that NCCL's own spins can read as ncclDevComm::abortFlag, which is also how
/// a session on NCCL's handles finds it. Somebody else's flag lacks the signature: it aborts, and
/// gets no reports.
struct alignas(16) MonitorPage {
  static constexpr std::uint32_t muster_signature = 0x4D757331;
  static constexpr std::uint32_t entry_count = 4096;
  /// A tick is 2^20 ns, about a millisecond, so that one register holds weeks.
  static constexpr int tick_shift = 20;

  std::uint32_t abort;
  std::uint32_t signature;
  std::uint32_t stall_ticks;
  std::uint32_t posted;  ///< set by every report, so that an idle host need not scan
  StallEntry entries[entry_count];
  FailureEntry failed_wait;
  FailureEntry
      refusal;  ///< or a mismatch. Apart, so that a timeout which was retried does not hide it
  std::uint32_t closed;  ///< for checked builds: the communicator has been detached

  /// The GPU has no atomics on host memory, so a wait's place in the table is a hash. Stalled waits
  /// rewrite their entries many times a millisecond, so two that collide take turns.
  MUSTER_HOST_DEVICE StallEntry* entry(Label label, int item) {
    const std::uint32_t barrier = label.team * 8 + static_cast<std::uint32_t>(label.kind);
    return &entries[(barrier * 1543 + label.index * 19 + item) % entry_count];
  }
};

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
