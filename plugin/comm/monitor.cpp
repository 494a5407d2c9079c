#include "monitor.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <set>
#include <tuple>

#include "roll_call.hpp"
#include "settings.hpp"

using muster::detail::MonitorPage;

muster_monitor::muster_monitor(Owner owner, int rank, double stall_seconds, bool print_stalls)
    : owner_(owner), rank_(rank) {
  muster::host::require(rank >= 0, "rank is ", rank, ", but must be 0 or more");
  muster::host::require_stall_seconds(stall_seconds);
  page_ = muster::host::make_pinned<MonitorPage>();
  page_->signature = MonitorPage::muster_signature;
  const double ticks = std::ceil(stall_seconds * 1e9 / (1 << MonitorPage::tick_shift));
  page_->stall_ticks = static_cast<std::uint32_t>(std::min<double>(ticks, UINT32_MAX));
  if (print_stalls) {
    printer_ = std::jthread([this](const std::stop_token& stop) { print_new_stalls(stop); });
  }
}

void muster_monitor::abort() const { std::atomic_ref(page_->abort).store(1); }

std::vector<muster_stall_t> muster_monitor::roll_call() const {
  return muster::host::read_stalls(*page_, rank_);
}

void muster_monitor::print_new_stalls(const std::stop_token& stop) const {
  constexpr std::chrono::milliseconds period(100);
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleep;
  const auto round_of = [](const muster_stall_t& stall) {
    return std::tuple(stall.kind, stall.team, stall.index, stall.epoch);
  };
  std::set<decltype(round_of({}))> printed;
  bool settled = false;

  while (!sleep.wait_for(lock, stop, period, [&] { return stop.stop_requested(); })) {
    if (std::atomic_ref(page_->posted).exchange(0) == 0 && printed.empty()) {
      settled = false;
      continue;
    }
    std::vector<muster_stall_t> stalls = roll_call();
    if (stalls.empty()) printed.clear();
    std::erase_if(stalls, [&](const auto& stall) { return printed.contains(round_of(stall)); });
    // One more period lets the other CTAs of a kernel report, so that they share a line.
    if (stalls.empty() || !settled) {
      settled = !stalls.empty();
      continue;
    }
    settled = false;
    for (const std::string& line : muster::host::describe(stalls)) {
      std::fprintf(stderr, "muster: %s\n", line.c_str());
    }
    for (const muster_stall_t& stall : stalls) printed.insert(round_of(stall));
  }
}
