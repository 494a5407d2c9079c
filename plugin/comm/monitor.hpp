// The host's side of abort and roll call.
#pragma once

#include <cstdint>
#include <stop_token>
#include <thread>
#include <vector>

#include "cuda.hpp"
#include "muster/detail/monitor.hpp"
#include "muster/muster.h"

struct muster_monitor {
 public:
  muster_monitor(int rank, double stall_seconds, bool print_stalls);

  muster::detail::MonitorPage* page() const { return page_.get(); }
  void abort() const;
  std::vector<muster_stall_t> roll_call() const;

 private:
  /// The printing thread's body.
  void print_new_stalls(const std::stop_token& stop) const;

  int rank_;
  muster::host::Pinned<muster::detail::MonitorPage> page_;
  std::jthread printer_;  // last, so that it ends before the page goes
};
