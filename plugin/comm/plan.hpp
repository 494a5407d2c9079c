// Where each team's barriers lie. Every rank reserves room for every team, member or not, so that
// offsets and signal numbers are equal on all ranks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "muster/detail/attachment.hpp"
#include "settings.hpp"

namespace muster::host {

/// A rank's place in its communicator.
struct Position {
  int rank;
  int size;
  int lsa_size;
  muster_gin_connections_t gin;  ///< never MUSTER_GIN_AUTO
};

struct Plan {
  /// Throws if a declared team or hierarchy does not fit. `storage` is where the LSA records lie;
  /// a plan for an empty one already has the right `bytes` and `signals`.
  static Plan make(const Settings& settings, const Position& position,
                   const muster_window_info_t& storage = {});

  std::vector<detail::TeamRecord> teams;             ///< the built-in ones, then the declared
  std::vector<detail::HierarchyRecord> hierarchies;  ///< likewise
  detail::HierarchyRecord stream;                    ///< two indices for each stream barrier
  std::size_t bytes;
  int signals;  ///< on each context, the user's included
};

}  // namespace muster::host
