// Work in the background.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>
#include <thread>

namespace muster::host {

/// A thread that calls `tick` once a `period`. Destroying it does not wait for the next one.
template <class Tick>
std::jthread periodically(Tick tick,
                          std::chrono::milliseconds period = std::chrono::milliseconds(100)) {
  return std::jthread([tick, period](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any sleep;
    while (!sleep.wait_for(lock, stop, period, [&] { return stop.stop_requested(); })) tick();
  });
}

}  // namespace muster::host
