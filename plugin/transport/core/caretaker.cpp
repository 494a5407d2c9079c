#include "core/caretaker.hpp"

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <csignal>
#include <mutex>

namespace muster::transport {

std::jthread start_caretaker(std::function<bool()> look_after) {
  return std::jthread([look_after = std::move(look_after)](const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), "Muster care");
    // Signals sent to the process are the application's.
    sigset_t signals;
    sigfillset(&signals);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&signals, fault);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);

    std::mutex mutex;
    std::condition_variable_any alarm;
    std::unique_lock lock(mutex);
    while (!stop.stop_requested()) {
      if (look_after()) {
        std::this_thread::yield();
      } else {
        alarm.wait_for(lock, stop, std::chrono::milliseconds(2), [] { return false; });
      }
    }
  });
}

}  // namespace muster::transport
