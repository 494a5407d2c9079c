// Reading a monitor's page, as the host does.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "muster/detail/monitor.hpp"
#include "seam/machine.hpp"

namespace muster::seam {

inline std::vector<std::uint64_t> report_keys(const detail::MonitorPage& page) {
  std::vector<std::uint64_t> keys;
  for (const detail::StallEntry& entry : page.entries) {
    if (const std::uint64_t key = Cpu::load_relaxed(&entry.key); key != 0) keys.push_back(key);
  }
  return keys;
}

inline std::set<int> late_ranks(const detail::MonitorPage& page) {
  std::set<int> ranks;
  for (const std::uint64_t key : report_keys(page))
    ranks.insert(detail::StallEntry::late_rank(key));
  return ranks;
}

/// Lets one thread's `wait` stall until it has answered the roll call, and then aborts it.
inline std::set<int> named_in_roll_call(detail::MonitorPage& page,
                                        const std::function<Status()>& wait) {
  page.stall_ticks = 2;
  std::set<int> named;
  std::jthread host([&] {
    await("a report", [&] { return Cpu::load_relaxed(&page.posted) != 0; });
    named = late_ranks(page);
    Cpu::store_relaxed(&page.abort, 1U);
  });
  EXPECT_EQ(wait(), StatusCode::aborted);
  host.join();
  return named;
}

/// Why the call that returned `status` was refused. Clears the page for the next.
inline detail::Refusal cause_of(Status status, detail::MonitorPage& page) {
  EXPECT_EQ(status, StatusCode::bad_argument);
  return std::exchange(page.refusal, {}).refusal();
}

/// The two numbers that came with the page's refusal or mismatch.
inline std::pair<std::uint32_t, std::uint32_t> numbers_of(const detail::MonitorPage& page) {
  return {page.refusal.numbers >> 32, static_cast<std::uint32_t>(page.refusal.numbers)};
}

}  // namespace muster::seam
