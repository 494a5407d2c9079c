// The host memory through which the host aborts waits and stalled waits answer the roll call.
#pragma once

#include <cstdint>

#include "muster/types.hpp"

namespace muster::detail {

/// Equal to muster_wait_kind_t.
enum class WaitKind : std::uint32_t { lsa, gin, hierarchical, stream, signal, flag };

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

  /// The GPU has no atomics on host memory, so a wait's place in the table is a hash. Stalled waits
  /// rewrite their entries many times a millisecond, so two that collide take turns.
  MUSTER_HOST_DEVICE StallEntry* entry(Label label, int item) {
    const std::uint32_t barrier = label.team * 8 + static_cast<std::uint32_t>(label.kind);
    return &entries[(barrier * 1543 + label.index * 19 + item) % entry_count];
  }
};

}  // namespace muster::detail
