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

/// Of the plain one-shot and the two-shots. Fewer have more registers, which eight packs in flight
/// need.
constexpr std::uint32_t inbox_threads(int lsa_size) { return lsa_size == 8 ? 384 : max_threads; }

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

/// Zero between launches. Each half is packs, and then a word for each.
struct InboxMemory {
  char* own;
  char* first;  ///< the copy of the LSA team's first rank
  std::int64_t stride;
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
/// on the other ranks and with no other CTA.
struct Launch {
  // Each cache line that a kernel reads adds to its time. A one-shot's data needs only these two.
  Mirrored input;
  Mirrored output;
  std::uint32_t packs;       ///< the last may be only a part of one
  std::uint32_t span;        ///< with a norm, whole rows
  std::uint32_t spare_ctas;  ///< 1 where the first only compares the ranks' calls, or 0
  muster_type_t type;
  int lsa_rank;
  std::uint32_t unit;  ///< see Turn
  std::uint32_t inverse_unit;
  std::uint32_t inbox_half;  ///< its size, in packs
  /// Launches alternate between the halves of this and the staging, so a peer may be one behind.
  InboxMemory inbox;
  Ledger* ledger;

  std::uint32_t slice;  ///< of a span, for each rank of the LSA team, rounded up
  Norm norm;
  std::uint64_t* doorbells;
  std::uint64_t signature;  ///< a hash of all that the ranks must agree on
  Order order;
  std::uint32_t bytes;
  muster_op_t op;
  Timeout timeout;
  Symmetric<char> staging;
  std::size_t staging_bytes;
  std::uint32_t* failure;  ///< in host memory: the first cause, and then the first `broken`
};

/// Every instruction of a small kernel adds to its time. So teams of 2, 4 and 8 have kernels for
/// the usual call alone: a floating-point sum of whole, aligned packs, of which each thread sends
/// at most one to a peer. Those for any_team serve every call, and keep the same protocol.
/// `algorithm` is not automatic.
const void* find_kernel(muster_algorithm_t algorithm, int lsa_size);
/// For the usual call with a norm, where Planner::fuses() says so. Null if there is none.
const void* find_fused_kernel(muster_algorithm_t algorithm, int lsa_size);

/// How a CTA goes through its span, where the norm is not fused.
struct NormShape {
  std::uint32_t passes;  ///< for each row: 1, 2 or 4 for the usual call. Others serve every call
  std::uint32_t rows;    ///< in a span; all beyond 2 are alike
};
const void* find_norm_kernel(muster_type_t type, NormShape shape);

}  // namespace muster::collectives
