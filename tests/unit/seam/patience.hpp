// Every spin of a test yields and has a limit, so that a deadlock is a failure and not a hang.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

namespace muster::seam {

using Clock = std::chrono::steady_clock;

/// A positive number from the environment, or `fallback`.
inline int setting(const char* name, int fallback) {
  const char* text = std::getenv(name);
  const long value = text == nullptr ? 0 : std::strtol(text, nullptr, 10);
  return value > 0 ? static_cast<int>(value) : fallback;
}

/// How long one wait may last.
inline std::chrono::seconds patience() {
  return std::chrono::seconds(setting("MUSTER_TEST_PATIENCE", 120));
}

[[noreturn]] inline void give_up(const char* awaited) {
  std::fprintf(stderr, "Deadlock: a thread ran out of patience waiting for %s\n", awaited);
  std::_Exit(EXIT_FAILURE);
}

/// The pauses of one spin. A sleeper gets a busy core back sooner than a thread that yields.
class Backoff {
 public:
  /// The more threads spin beside the calling one, the longer it sleeps.
  static void set_crowd(int threads) {
    nap() = std::chrono::microseconds(std::max(20, 40 * (threads - 16)));
  }

  void pause(const char* awaited) {
    if (++pauses_ < yields) return std::this_thread::yield();
    if (pauses_ == yields) limit_ = Clock::now() + patience();
    if (Clock::now() > limit_) give_up(awaited);
    std::this_thread::sleep_for(pauses_ < 1000 ? nap() : nap() + std::chrono::microseconds(500));
  }

 private:
  static constexpr int yields = 3;

  static std::chrono::microseconds& nap() {
    thread_local std::chrono::microseconds length(20);
    return length;
  }

  int pauses_ = 0;
  Clock::time_point limit_;
};

template <class Condition>
void await(const char* awaited, Condition condition) {
  for (Backoff backoff; !condition();) backoff.pause(awaited);
}

}  // namespace muster::seam
