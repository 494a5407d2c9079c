// What the host asks of a test kernel, and what it gets back. Every kind of barrier, through every
// interface, runs the same script.
#pragma once

#include <cstdint>

#include "muster/device_comm.hpp"

namespace muster::test {

enum class CoopKind { thread, warp, lanes, warp_span, warp_group, cta };

/// How the ranks meet.
enum class Meeting {
  sync,
  split,        ///< arrive, then wait
  reopen,       ///< arrive in one session, wait in the next
  arrive_only,  ///< the first write and arrive; then the kernel ends
  wait_only,    ///< the first wait and check; then the kernel ends
};

/// How a rank's round number reaches the others.
enum class Path {
  nearest,  ///< stores within the LSA team, puts beyond it
  puts,     ///< puts to all, itself included
  gets,
  none,  ///< no data, for orders that promise none
};

struct Tally {
  std::uint32_t threads = 0;  ///< that took part
  std::uint32_t leaders = 0;  ///< that had rank 0 in their coop
  std::uint32_t checks = 0;   ///< rounds that the leaders checked
  std::uint32_t mismatches = 0;
  std::uint32_t retries = 0;
  std::uint32_t least_status = ~0U;
  std::uint32_t most_status = 0;
};

/// Round checks: each member sends the round's number to every member, they meet, each requires
/// all of its slots to hold that number, and they meet again.
struct Script {
  DeviceComm comm;
  std::uint64_t device_handle;
  ncclDevComm users_comm;
  Tally* tally;

  /// For each coop, `words` for each rank of the world and then as many to send from.
  Symmetric<std::uint32_t> slots;
  int words = 64;
  Path path = Path::nearest;
  /// Put ahead of the data on the last context, to make the data late.
  Symmetric<char> ballast;
  std::size_t ballast_bytes = 0;
  /// Check the slots of the next rank of the LSA team in place of one's own.
  bool check_neighbour = false;

  CoopKind coop = CoopKind::cta;
  std::uint32_t lanes = 0;
  int first_warp = 0;
  int warps = 0;
  int span_id = 0;

  int team;  ///< a Team or a Hierarchy
  /// The world ranks that exchange data.
  detail::Members members;
  /// Each CTA, and each warpgroup of a CTA, takes the next index.
  std::uint32_t index = 0;
  GinContext context = GinContext::all;

  Meeting meeting = Meeting::sync;
  Order arrive_order = Order::acq_rel;
  Order wait_order = Order::acq_rel;
  Fence fence = Fence::all;
  Timeout timeout = Timeout::seconds(10);
  int retries = 0;  ///< of each wait that times out

  std::uint32_t first_round = 1;
  std::uint32_t rounds = 1;
  /// In its first `late_rounds`, CTA 0 of `late_rank` sleeps before it sends.
  int late_rank = -1;
  std::uint64_t late_nanoseconds = 200'000;
  std::uint32_t late_rounds = 8;
  /// Not 0: every rank sleeps at random moments.
  std::uint32_t jitter_seed = 0;
};

}  // namespace muster::test
