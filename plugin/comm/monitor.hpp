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
  enum class Owner { caller, comm };

  muster_monitor(Owner owner, int rank, double stall_seconds, bool print_stalls);

  Owner owner() const { return owner_; }
  muster::detail::MonitorPage* page() const { return page_.get(); }
  void abort() const;
  std::vector<muster_stall_t> roll_call() const;

 private:
  /// The printing thread's body.
  void print_new_stalls(const std::stop_token& stop) const;

  Owner owner_;
  int rank_;
  muster::host::Pinned<muster::detail::MonitorPage> page_;
  std::jthread printer_;  // last, so that it ends before the page goes
};
