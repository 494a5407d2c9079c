// What the host and the kernels share.
#pragma once

#include <cstddef>
#include <cstdint>

#include "muster/all_reduce.h"
#include "muster/device_comm.hpp"

namespace muster::collectives {

/// Kernels move a message in packs of this many bytes, counted from its start.
inline constexpr std::uint32_t pack_bytes = 16;
inline constexpr std::uint32_t max_threads = 512;
/// Of a launch. See Turn.
inline constexpr std::uint32_t most_ctas = 256;
/// The packs of subtotals that a CTA reduces before it puts them on the network.
inline constexpr std::uint32_t packs_per_put = 4096;
/// Up to so many LSA teams, each sends its subtotals to all: that takes one flight, not two.
inline constexpr int few_teams = 3;

/// In place of the number of ranks that a kernel is compiled for.
inline constexpr int any_team = 0;

/// Counts a rank's launches: see Turn.
struct alignas(16) Ledger {
  unsigned long long begun;
  unsigned long long ended;
};

/// An address in this rank's copy of symmetric memory, and the way to its peers'.
struct Mirrored {
  char* own;
  std::int64_t stride;  ///< 0 where the memory is not symmetric
  char* multicast;
};

struct Norm {
  const char* residual;
  char* residual_output;
  const char* weight;
  std::uint32_t row_bytes;  ///< 0 without a norm
  float epsilon;
  float reciprocal_elements;  ///< of a row
};

/// Every kernel takes this and a DeviceComm. Each CTA reduces `span` packs, together with its twins
/// on the other ranks and with no other CTA. What a small call needs comes first, up to `timeout`.
struct Launch {
  Mirrored input;
  Mirrored output;
  std::uint32_t bytes;
  std::uint32_t packs;  ///< the last may be only a part of one
  std::uint32_t span;   ///< with a norm, whole rows
  std::uint32_t slice;  ///< of a span, for each rank of the LSA team, rounded up
  muster_type_t type;
  muster_op_t op;
  Order order;
  Norm norm;

  std::uint64_t signature;  ///< a hash of all that the ranks must agree on
  std::uint32_t unit;       ///< see Turn
  std::uint32_t inverse_unit;

  Ledger* ledger;
  std::uint64_t* doorbells;
  /// Launches alternate between the halves of this and the staging, so a peer may be one behind.
  Mirrored inbox;  ///< zero between launches; each half is packs, and then a word for each
  std::uint32_t inbox_packs;
  Timeout timeout;
  Symmetric<char> staging;
  std::size_t staging_bytes;
  std::uint32_t* failure;  ///< in host memory: the first cause, and then the first `broken`
};

/// A small kernel's time is mostly that of fetching its instructions. So teams of 2, 4 and 8 have
/// kernels for the usual call alone: a floating-point sum of whole, aligned packs. Those for
/// any_team serve every call, and keep the same protocol. `algorithm` is not automatic.
const void* find_kernel(muster_algorithm_t algorithm, int lsa_size);
/// The one-shot with a norm, where each CTA has a row and each thread a pack. Null for any_team.
const void* find_fused_kernel(int lsa_size);
/// For a norm that is not fused. Each of its CTAs takes a span.
const void* find_norm_kernel(bool usual);

}  // namespace muster::collectives
