// What a table of wait statistics says, once it has been copied to the host.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "muster/detail/statistics.hpp"
#include "muster/muster.h"

namespace muster::host {

struct BarrierReading {
  muster_barrier_statistics_t numbers;  ///< with no name and no list
  std::string name;
  std::vector<muster_lateness_t> last;

  /// It points into this object.
  muster_barrier_statistics_t plain() const;
};

struct LongWait {
  std::string name;
  int kind;
  std::uint32_t index;
  int late_rank;
  std::uint64_t start_ns;
  std::uint64_t duration_ns;
};

struct Readings {
  std::vector<BarrierReading> barriers;
  std::vector<LongWait> long_waits;

  /// Adds what a table in host memory holds.
  void add(const std::string& name, detail::Table table, int ranks);
};

/// The last index of a table for so many barriers and ranks. It keeps the table within a few MiB.
std::uint32_t last_table_index(int barriers, int ranks);

}  // namespace muster::host
