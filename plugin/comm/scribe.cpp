#include "scribe.hpp"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <set>
#include <tuple>
#include <utility>

#include "periodic.hpp"

namespace muster::host {
namespace {

namespace fs = std::filesystem;

/// Thousands of ranks may share the folder's file system.
constexpr std::chrono::seconds period(1);

struct Registry {
  std::mutex mutex;
  std::set<Scribe*> all;
};

/// Never destroyed, because a static Comm may outlive this library's statics.
Registry& registry() {
  static auto* instance = new Registry;
  return *instance;
}

fs::file_time_type latest_request(const fs::path& folder) {
  std::error_code none_yet;
  return fs::last_write_time(folder / "request", none_yet);
}

}  // namespace

Scribe::Scribe(Author author, const muster_monitor& monitor, Statistics& statistics,
               fs::path folder)
    : author_(author), monitor_(monitor), statistics_(statistics), folder_(std::move(folder)) {
  if (folder_.empty()) return;
  request_ = latest_request(folder_);
  watcher_ = periodically([this] { look(); }, period);
  // After CUDA's own handler is registered, so that this one runs first.
  static const int registered = std::atexit(write_all_at_exit);
  std::ignore = registered;
  const std::scoped_lock lock(registry().mutex);
  registry().all.insert(this);
}

Scribe::~Scribe() {
  watcher_ = {};
  if (const std::scoped_lock lock(registry().mutex); registry().all.erase(this) == 0) return;
  write_last();
}

void Scribe::write_last() {
  if (monitor_.remains().is_mapped()) write_unasked("exit");
}

void Scribe::write_all_at_exit() {
  const std::scoped_lock lock(registry().mutex);
  for (Scribe* scribe : std::exchange(registry().all, {})) {
    scribe->watcher_.request_stop();
    scribe->write_last();
  }
}

void Scribe::write_on_request(const char* folder) {
  const fs::path chosen = folder != nullptr ? folder : folder_;
  require(!chosen.empty(),
          "cannot write statistics: name a folder, here or in MUSTER_STATISTICS_FOLDER");
  write("request", chosen);
}

void Scribe::write(const char* reason, const fs::path& folder) {
  const std::scoped_lock lock(mutex_);
  Ledger& ledger = monitor_.ledger();
  const Report failure = ledger.first_failure(Ledger::Then::keep);
  StatisticsFile file{.comm = author_.comm,
                      .rank = author_.rank,
                      .ranks = author_.ranks,
                      .reason = reason,
                      .seconds = statistics_.seconds(),
                      .failure = failure.numbers.status != 0 ? failure.message : ""};
  call_roll();
  for (muster_stall_t stall : stalls_) {
    const char* name = nullptr;
    std::tie(name, stall.index) = ledger.barrier_name(stall.index);
    file.stalls.push_back({stall, name});
  }
  try {
    file.readings = statistics_.read(period);
  } catch (
      const Failure& error) {  // the GPU has hung or crashed, so the rest is worth all the more
    if (file.failure.empty()) file.failure = error.what();
    file.write(folder);
    throw;
  }
  file.write(folder);
}

void Scribe::write_unasked(const char* reason) {
  const std::scoped_lock lock(mutex_);
  try {
    write(reason, folder_);
  } catch (const std::exception& error) {
    if (!std::exchange(complained_, true))
      std::fprintf(stderr, "muster: rank %d: %s\n", author_.rank, error.what());
  }
}

bool Scribe::call_roll() {
  std::vector<muster_stall_t> now = monitor_.roll_call();
  Ledger& ledger = monitor_.ledger();
  // A stall that ended badly stays in the file, or the exit would wipe out the story of a hang.
  if (now.empty() &&
      (ledger.is_aborted() || ledger.first_failure(Ledger::Then::keep).numbers.status != 0)) {
    return false;
  }
  const auto round_of = [](const muster_stall_t& stall) {
    return std::tuple(stall.kind, stall.team, stall.index, stall.epoch, stall.late_rank);
  };
  const bool changed = !std::ranges::equal(now, stalls_, {}, round_of, round_of);
  stalls_ = std::move(now);
  return changed;
}

void Scribe::look() {
  const std::scoped_lock lock(mutex_);
  const bool changed = call_roll();
  const bool stalled = changed && !stalls_.empty();
  if (stalled) std::ofstream(folder_ / "request") << '\n';  // the late rank has no stall to tell it
  const fs::file_time_type request = latest_request(folder_);
  if (std::exchange(request_, request) != request || changed)
    write_unasked(stalled ? "stall" : "request");
}

}  // namespace muster::host
