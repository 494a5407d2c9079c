#include "roll_call.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <map>
#include <set>
#include <tuple>

#include "error.hpp"
#include "wording.hpp"

namespace muster::host {
namespace {

using detail::MonitorPage;
using detail::StallEntry;

static_assert(static_cast<int>(detail::WaitKind::grid) == MUSTER_WAIT_GRID);

auto barrier_of(const muster_stall_t& stall) {
  return std::tuple(stall.kind, stall.team, stall.index);
}
auto identity(const muster_stall_t& stall) { return std::pair(barrier_of(stall), stall.late_rank); }

std::string duration(double seconds) {
  return seconds >= 10 ? join(std::llround(seconds), " s")
                       : join(std::setprecision(2), seconds, " s");
}

}  // namespace

std::vector<muster_stall_t> read_stalls(const MonitorPage& page, int rank) {
  constexpr double seconds_per_tick = 1e-9 * (1 << MonitorPage::tick_shift);
  std::vector<muster_stall_t> stalls;
  for (const StallEntry& entry : page.entries) {
    const std::uint64_t key = __atomic_load_n(&entry.key, __ATOMIC_RELAXED);
    if (key == 0) continue;
    const std::uint64_t rest = __atomic_load_n(&entry.epoch_and_ticks, __ATOMIC_RELAXED);
    const detail::Label label = StallEntry::label(key);
    stalls.push_back(
        {.rank = rank,
         .late_rank = StallEntry::late_rank(key),
         .kind = static_cast<int>(label.kind),
         .team = label.team == detail::Label::unnumbered ? -1 : static_cast<int>(label.team),
         .index = label.index,
         .epoch = static_cast<std::uint32_t>(rest >> 32),
         .seconds = static_cast<std::uint32_t>(rest) * seconds_per_tick});
  }
  // A wait on several contexts reports a late rank once for each.
  std::ranges::sort(stalls, {}, identity);
  stalls.erase(std::ranges::unique(stalls, {}, identity).begin(), stalls.end());
  return stalls;
}

std::vector<std::string> describe(std::span<const muster_stall_t> stalls, std::string_view name) {
  struct Line {
    std::set<std::int64_t> indices;
    double seconds = 0;
  };
  std::map<std::tuple<int, int, std::set<std::int64_t>>, Line> lines;
  for (auto stall = stalls.begin(); stall != stalls.end();) {
    const muster_stall_t& first = *stall;
    std::set<std::int64_t> late;
    for (; stall != stalls.end() && barrier_of(*stall) == barrier_of(first); ++stall) {
      if (stall->late_rank >= 0) late.insert(stall->late_rank);
    }
    Line& line = lines[{first.kind, first.team, late}];
    line.indices.insert(first.index);
    line.seconds = std::max(line.seconds, first.seconds);
  }

  std::vector<std::string> text;
  for (const auto& [key, line] : lines) {
    const auto& [kind, team, late] = key;
    text.push_back(join("rank ", stalls.front().rank, ", ", list(noun(kind), line.indices),
                        of_name(name), ": waiting ", duration(line.seconds),
                        late.empty() ? "" : " for " + culprits(kind, stalls.front().rank, late),
                        whereabouts(kind, team)));
  }
  return text;
}

std::vector<int> find_absent(std::span<const muster_stall_t> stalls) {
  std::set<decltype(identity({}))> waiting;
  for (const muster_stall_t& stall : stalls) {
    // A rank that waits for CTAs of its own is the end of its chain.
    if (stall.kind == MUSTER_WAIT_GRID && stall.late_rank == stall.rank) continue;
    waiting.emplace(barrier_of(stall), stall.rank);
  }
  std::set<int> absent;
  for (const muster_stall_t& stall : stalls) {
    if (stall.late_rank >= 0 && !waiting.contains(identity(stall))) absent.insert(stall.late_rank);
  }
  return {absent.begin(), absent.end()};
}

}  // namespace muster::host
