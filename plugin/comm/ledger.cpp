#include "ledger.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <iterator>

#include "error.hpp"
#include "roll_call.hpp"
#include "wording.hpp"

namespace muster::host {
namespace {

using detail::FailureEntry;
using detail::MonitorPage;

/// A kernel stores the time, and then the key and the numbers as one. Another may be doing so too.
FailureEntry read(FailureEntry& entry) {
  FailureEntry copy{};
  do {
    copy.key = std::atomic_ref(entry.key).load();
    copy.numbers = std::atomic_ref(entry.numbers).load();
    copy.nanoseconds = std::atomic_ref(entry.nanoseconds).load();
  } while (copy.key != std::atomic_ref(entry.key).load());
  return copy;
}

void forget(std::uint64_t& key) { std::atomic_ref(key).store(0, std::memory_order_relaxed); }

}  // namespace

void Ledger::require_room(std::uint32_t barriers) const {
  const std::scoped_lock lock(mutex_);
  require(next_index_ + barriers <= UINT32_MAX, "a communicator cannot number more barriers");
}

void Ledger::require_room(const std::string& name, std::uint32_t barriers) const {
  {
    const std::scoped_lock lock(mutex_);
    const auto same = [&](const Sheet& sheet) {
      return sheet.subject.name == name && !sheet.subject.isolated;
    };
    require(std::ranges::none_of(sheets_, same), "the name ", quote(name),
            " is reserved already: keep the barriers that you have, or choose another name");
  }
  require_room(barriers);
}

void Ledger::add(MonitorPage& page, Subject subject) {
  const std::scoped_lock lock(mutex_);
  page.signature = MonitorPage::muster_signature;
  names_.insert(subject.name);
  if (sheets_.empty()) {
    first_ = &sheets_.emplace_back(page, std::move(subject), 0);
    return;
  }
  page.stall_ticks = sheets_.front().page.stall_ticks;
  page.closed = 0;
  // A sheet never leaves the chain, which abort() follows with no lock.
  auto sheet = std::ranges::find(sheets_, &page, [](const Sheet& any) { return &any.page; });
  if (sheet == sheets_.end()) {
    Sheet& last = sheets_.back();
    sheet = sheets_.emplace(sheets_.end(), page, Subject{}, 0);
    last.next = &*sheet;
  }
  sheet->subject = std::move(subject);
  sheet->first_index = static_cast<std::uint32_t>(next_index_);
  next_index_ += sheet->subject.barriers;
  if (is_aborted()) std::atomic_ref(page.abort).store(1);
}

void Ledger::retire(MonitorPage& page) {
  const std::scoped_lock lock(mutex_);
  collect();
  for (Sheet& sheet : sheets_) {
    if (&sheet.page == &page) wipe(sheet);
  }
  std::atomic_ref(page.closed).store(1);
}

void Ledger::abort() {
  ++abort_calls_;  // first, so that lift_abort misses no abort
  for (const Sheet* sheet = first_; sheet != nullptr; sheet = sheet->next)
    std::atomic_ref(sheet->page.abort).store(1);
}

bool Ledger::is_aborted() const { return std::atomic_ref(first_.load()->page.abort).load() != 0; }

void Ledger::lift_abort(unsigned calls) {
  const std::scoped_lock lock(mutex_);
  for (const Sheet& sheet : sheets_) {
    std::atomic_ref(sheet.page.abort).store(0);
    if (abort_calls_ != calls) std::atomic_ref(sheet.page.abort).store(1);
  }
}

void Ledger::set_stall_threshold(double seconds) {
  const double ticks = std::ceil(seconds * 1e9 / (1 << MonitorPage::tick_shift));
  const std::scoped_lock lock(mutex_);
  for (const Sheet& sheet : sheets_) {
    std::atomic_ref(sheet.page.stall_ticks)
        .store(static_cast<std::uint32_t>(std::min<double>(ticks, UINT32_MAX)));
  }
}

bool Ledger::take_posted() {
  const std::scoped_lock lock(mutex_);
  bool posted = false;
  for (const Sheet& sheet : sheets_) posted |= std::atomic_ref(sheet.page.posted).exchange(0) != 0;
  return posted;
}

std::vector<muster_stall_t> Ledger::stalls() const {
  const std::scoped_lock lock(mutex_);
  std::vector<muster_stall_t> all;
  for (const Sheet& sheet : sheets_) {
    for (muster_stall_t stall : read_stalls(sheet.page, sheet.subject.rank)) {
      // Signals and flags are the communicator's, whichever handle a kernel reaches them by.
      // Isolated barriers share nothing with it.
      if (stall.kind <= MUSTER_WAIT_HIERARCHICAL || stall.kind == MUSTER_WAIT_GRID ||
          (sheet.subject.isolated && stall.index < sheet.subject.barriers)) {
        stall.index += sheet.first_index;
      }
      all.push_back(stall);
    }
  }
  return all;
}

const Ledger::Sheet& Ledger::sheet_of(std::uint32_t stall_index) const {
  const auto holder = std::ranges::find_if(sheets_, [&](const Sheet& sheet) {
    return stall_index - sheet.first_index < sheet.subject.barriers;
  });
  return holder != sheets_.end() ? *holder : sheets_.front();
}

std::pair<const char*, std::uint32_t> Ledger::barrier_name(std::uint32_t stall_index) const {
  const std::scoped_lock lock(mutex_);
  const Sheet& sheet = sheet_of(stall_index);
  return {names_.find(sheet.subject.name)->c_str(), stall_index - sheet.first_index};
}

std::vector<std::string> Ledger::describe(std::span<const muster_stall_t> stalls) const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> lines;
  for (const Sheet& sheet : sheets_) {
    std::vector<muster_stall_t> own;
    for (const muster_stall_t& stall : stalls) {
      if (&sheet_of(stall.index) == &sheet) own.emplace_back(stall).index -= sheet.first_index;
    }
    std::ranges::move(host::describe(own, sheet.subject.name), std::back_inserter(lines));
  }
  return lines;
}

std::vector<Ledger::Found> Ledger::collect() {
  std::vector<Found> all;
  for (Sheet& sheet : sheets_) {
    const std::array entries{&sheet.page.failed_wait, &sheet.page.refusal};
    for (std::size_t i = 0; i < entries.size(); ++i) {
      const FailureEntry copy = read(*entries[i]);
      if (copy.key != 0) all.push_back({copy, entries[i], &sheet.subject, &sheet.printed[i]});
    }
  }
  // The clock is coarse, and a call that is broken follows from another's failure.
  std::ranges::stable_sort(all, {}, [](const Found& found) {
    return std::pair(found.copy.nanoseconds, found.copy.status().code() == StatusCode::broken);
  });
  for (const Found& found : all) {
    if (std::exchange(*found.printed, true) || !prints_) continue;
    const StatusCode code = found.copy.status().code();
    // After one final failure all other waits fail too, which is no news.
    if (code == StatusCode::bad_argument || code == StatusCode::mismatch ||
        (found.subject->final_timeouts && !(code == StatusCode::broken && has_printed_))) {
      std::fprintf(stderr, "muster: %s\n", explain(found.copy, *found.subject).message.c_str());
      has_printed_ = true;
    }
  }
  return all;
}

Report Ledger::first_failure(Then then) {
  const std::scoped_lock lock(mutex_);
  const std::vector<Found> all = collect();
  if (all.empty()) return explain({}, sheets_.front().subject);
  const Found& first = all.front();
  Report report = explain(first.copy, *first.subject);
  if (then == Then::forget) {
    forget(first.entry->key);
    *first.printed = false;
  }
  return report;
}

void Ledger::print_failures() {
  const std::scoped_lock lock(mutex_);
  collect();
}

void Ledger::wipe(Sheet& sheet) {
  forget(sheet.page.failed_wait.key);
  forget(sheet.page.refusal.key);
  sheet.printed = {};
  for (detail::StallEntry& entry : sheet.page.entries) forget(entry.key);
}

void Ledger::wipe() {
  const std::scoped_lock lock(mutex_);
  collect();
  for (Sheet& sheet : sheets_) wipe(sheet);
  has_printed_ = false;
}

void Ledger::close() {
  wipe();
  const std::scoped_lock lock(mutex_);
  prints_ = true;
  for (Sheet& sheet : sheets_) {
    sheet.subject.final_timeouts = false;  // there is nothing left to reset
    std::atomic_ref(sheet.page.closed).store(1);
  }
}

}  // namespace muster::host
