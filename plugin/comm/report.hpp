// Saying what a kernel's failure means, and what to do about it.
#pragma once

#include <cstdint>
#include <string>

#include "muster/detail/monitor.hpp"
#include "muster/muster.h"

namespace muster::host {

/// The barriers that a page answers for, and their limits. A bare monitor knows only its rank.
struct Subject {
  int rank = 0;
  std::string name;  ///< empty unless they were reserved
  std::uint32_t barriers = 0;
  int ranks = 0;
  int gin_contexts = 0;
  int gin_signals = 0;
  bool final_timeouts = false;
  std::uint32_t grid_barriers = 0;
  bool isolated = false;  ///< then flags and signals are its own too, and its name may repeat
  bool gin_compact = false;
};

struct Report {
  muster_status_report_t numbers = MUSTER_STATUS_REPORT_INITIALIZER;
  std::string name;
  std::string message;

  /// It points into this object.
  muster_status_report_t plain() const;
};

/// An unused entry gives an ok report.
Report explain(const detail::FailureEntry& entry, const Subject& subject);

}  // namespace muster::host
