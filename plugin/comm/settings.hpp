// A muster_config_t, checked and copied.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "muster/muster.h"

namespace muster::host {

/// A value that all ranks must share.
struct Term {
  const char* name;
  std::int64_t value;
  bool is_digest = false;  ///< the value means nothing to a reader
};

/// A Term's value for data of any length.
std::int64_t digest(std::span<const std::byte> bytes);

struct Settings {
  /// Throws if a value is out of range. Null gives the defaults.
  static Settings parse(const muster_config_t* config);

  std::vector<Term> terms() const;

  /// How many grid barriers come with `count` reserved indices.
  int reserved_grid_barriers(int count) const {
    return static_cast<int>(std::min<std::int64_t>(count, config.grid_barriers));
  }

  muster_config_t config;  ///< without its lists, which follow
  std::vector<muster_team_shape_t> teams;
  std::vector<muster_hierarchy_shape_t> hierarchies;
};

/// What the ranks must share to reserve barriers. Throws if a value is unusable.
std::vector<Term> reservation_terms(const char* name, int count);

/// Throws unless a monitor can use this threshold.
void require_stall_seconds(double seconds);

}  // namespace muster::host
