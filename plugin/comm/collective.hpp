// Running a collective call, for one or several ranks of the calling thread.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "monitor.hpp"
#include "nccl.hpp"

namespace muster::host {

struct Participant {
  Nccl* nccl;
  const muster_monitor* monitor;  ///< may be null
  double stall_seconds;
  bool print_stalls;
  const char* advice = "";  ///< ends the stall line, and the message of a failure in NCCL
};

struct Call {
  const char* action;  ///< completes "cannot ..." and "waiting to ..."
  /// Whether it keeps waiting after a stall on a monitor that was aborted before it began.
  bool outlasts_earlier_abort = false;
};

/// Calls `body(i)` for each participant, side by side, each on a thread of its own in a SetUpScope,
/// and throws the most telling failure. Meanwhile the calling thread reports a stall, and on abort
/// interrupts NCCL. So a body may block in NCCL, or in Exchange::agree.
void run_collective(const Call& call, std::span<const Participant> participants,
                    const std::function<void(std::size_t)>& body);

}  // namespace muster::host
