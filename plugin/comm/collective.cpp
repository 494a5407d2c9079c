#include "collective.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <future>
#include <optional>
#include <set>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "device.hpp"

namespace muster::host {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Interrupting costs the caller its communicator, so a call first gets time to end by itself.
constexpr auto grace_after_abort = 500ms;
constexpr auto grace_after_failure = 5s;

/// Starts a thread for each participant. If one cannot start, none does its work.
std::vector<std::future<void>> start(std::span<const Participant> participants,
                                     const std::function<void(std::size_t)>& work) try {
  std::vector<std::future<void>> threads;
  threads.reserve(participants.size());
  std::promise<void> gate;  // after `threads`, so that it breaks before they are joined
  const std::shared_future<void> opened = gate.get_future();
  for (std::size_t i = 0; i < participants.size(); ++i) {
    threads.push_back(std::async(std::launch::async, [=] {
      opened.get();
      const SetUpScope scope(participants[i].nccl->properties().cudaDev);
      work(i);
    }));
  }
  gate.set_value();
  return threads;
} catch (const std::system_error& error) {
  throw Failure(MUSTER_ERROR_SYSTEM, "cannot start a thread: ", error.what(),
                ". The process is out of address space or of threads");
}

/// Follows one participant while the call lasts.
class Watch {
 public:
  Watch(const Call& call, const Participant& rank)
      : call_(call),
        rank_(rank),
        abort_calls_(rank.monitor ? rank.monitor->ledger().abort_calls() : 0) {}

  /// Reports a stall, and returns whether the rank is to give up.
  bool look(double seconds) {
    const bool stalled = seconds >= rank_.stall_seconds;
    if (stalled && rank_.print_stalls && !std::exchange(printed_, true)) {
      std::fprintf(stderr,
                   "muster: rank %d: waiting %.3g s for the other ranks to %s. One is late, has "
                   "failed or is dead, or belongs to this thread and must be in the same call%s\n",
                   rank_.nccl->properties().rank, seconds, call_.action, rank_.advice);
    }
    if (rank_.monitor == nullptr) return false;
    if (stalled) rank_.monitor->report_host_wait(seconds);
    return rank_.monitor->ledger().abort_calls() != abort_calls_ ||
           (stalled && !call_.outlasts_earlier_abort && rank_.monitor->ledger().is_aborted());
  }

  void withdraw() const {
    if (rank_.monitor != nullptr) rank_.monitor->report_host_wait(std::nullopt);
  }

 private:
  const Call& call_;
  const Participant& rank_;
  unsigned abort_calls_;
  bool printed_ = false;
};

/// How much a failure says about the cause. The others follow from another rank's.
int weight(const Failure& failure) {
  return failure.result == MUSTER_ERROR_PEER ? 0 : failure.result == MUSTER_ERROR_ABORTED ? 1 : 2;
}

/// Ends the message of a failure that leaves the communicator of no more use.
const char* consequence(const Failure& failure, bool interrupted) {
  const std::string_view text = failure.what();
  if (text.find(ncclGetErrorString(ncclRemoteError)) != std::string_view::npos)
    return " (a rank has died or left: call ncclCommAbort)";
  return interrupted ? " (NCCL's communicator is now out of step: call ncclCommAbort)" : "";
}

}  // namespace

void run_collective(const Call& call, std::span<const Participant> participants,
                    const std::function<void(std::size_t)>& body) {
  std::set<ncclComm_t> distinct;
  std::vector<Watch> watches;
  for (const Participant& rank : participants) {
    require(distinct.insert(rank.nccl->comm()).second, "cannot ", call.action,
            ": an NCCL communicator is in the list twice");
    watches.emplace_back(call, rank);
  }
  require_no_group(call.action);

  std::atomic<bool> any_failed = false;
  std::vector<std::future<void>> threads = start(participants, [&](std::size_t i) {
    try {
      body(i);
    } catch (...) {
      any_failed = true;
      throw;
    }
  });

  const auto begin = Clock::now();
  auto limit = Clock::time_point::max();
  const auto running = [](const auto& thread) {
    return thread.wait_for(10ms) == std::future_status::timeout;
  };
  while (std::ranges::any_of(threads, running) && Clock::now() < limit) {
    const auto now = Clock::now();
    if (any_failed) limit = std::min(limit, now + grace_after_failure);
    for (Watch& watch : watches) {
      if (watch.look(std::chrono::duration<double>(now - begin).count()))
        limit = std::min(limit, now + grace_after_abort);
    }
  }
  for (const Watch& watch : watches) watch.withdraw();
  const bool interrupted = std::ranges::any_of(threads, running);
  for (bool again = interrupted; again;) {
    again = false;
    for (std::size_t i = 0; i < threads.size(); ++i) {
      if (threads[i].wait_for(0s) == std::future_status::ready) continue;
      const SetUpScope scope(participants[i].nccl->properties().cudaDev);
      participants[i].nccl->interrupt();
      again = true;
    }
  }

  std::optional<Failure> worst;
  if (interrupted) worst.emplace(MUSTER_ERROR_ABORTED, "cannot ", call.action, ": it was aborted");
  for (std::size_t i = 0; i < threads.size(); ++i) {
    try {
      threads[i].get();
    } catch (const Failure& failure) {
      if (worst && weight(*worst) >= weight(failure)) continue;
      const int rank = participants[i].nccl->properties().rank;
      worst.emplace(failure.result, threads.size() > 1 ? join("rank ", rank, ": ") : "",
                    failure.what());
    }
  }
  if (!worst) return;
  throw Failure(worst->result, worst->what(), consequence(*worst, interrupted),
                worst->result == MUSTER_ERROR_NCCL ? participants.front().advice : "");
}

}  // namespace muster::host
