// The peers' kernels wait with no timeout, so the host keeps the time for them.
#pragma once

#include <chrono>
#include <future>
#include <string>
#include <thread>

#include "support/job.hpp"

namespace muster::bench {

/// Ends the job unless it is destroyed in time.
class Watchdog {
 public:
  Watchdog(const std::string& what, std::chrono::seconds limit)
      : thread_([=, done = done_.get_future()] {
          if (done.wait_for(limit) == std::future_status::ready) return;
          fail(what + " has not ended after " + std::to_string(limit.count()) + " s");
        }) {}
  ~Watchdog() {
    done_.set_value();
    thread_.join();
  }
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;

 private:
  std::promise<void> done_;
  std::thread thread_;
};

}  // namespace muster::bench
