// Where each team's barriers lie. Every rank reserves room for every team, member or not, so that
// offsets and signal numbers are equal on all ranks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "muster/detail/attachment.hpp"
#include "settings.hpp"

namespace muster::host {

/// A rank's place in its communicator.
struct Position {
  int rank;
  int size;
  int lsa_size;
  muster_gin_connections_t gin;  ///< never MUSTER_GIN_AUTOMATIC
};

struct Plan {
  /// Throws if a declared team or hierarchy does not fit. `storage` is where the LSA records lie;
  /// a plan for an empty one already has the right `bytes` and `signals`.
  static Plan make(const Settings& settings, const Position& position,
                   const muster_window_info_t& storage = {});

  /// For `count` reserved indices, whose signals start at `first_signal`. Throws if they leave the
  /// pool of `whole`, the communicator's plan.
  static Plan reserve(const Settings& settings, const Position& position, const Plan& whole,
                      int count, int first_signal, const muster_window_info_t& storage = {});

  /// For `count` isolated indices, with signals of their own: only along the rails, and only if
  /// there are several LSA teams. Without any, `signals` is 0.
  static Plan isolate(const Settings& settings, Position position, int count,
                      const muster_window_info_t& storage = {});

  int barriers;                                      ///< indices on each team
  std::vector<detail::TeamRecord> teams;             ///< the built-in ones, then the declared
  std::vector<detail::HierarchyRecord> hierarchies;  ///< likewise
  detail::HierarchyRecord stream;                    ///< two indices for each stream barrier
  std::size_t bytes;
  int signals;            ///< on each context, the user's included; a reservation's end below this
  int reset_signal;       ///< with GIN, the one that a reset has to itself
  int first_pool_signal;  ///< from here to `signals`, they are for reservations
};

/// Throws, with the remedy, if the plan has more signals than `backend`'s `limit`.
void require_signals_fit(const Settings& settings, const Position& position, const Plan& plan,
                         int limit, std::string_view backend);

}  // namespace muster::host
