// A monitor's pages, read and written as one: the communicator's, and one for each reservation.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <list>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "report.hpp"

namespace muster::host {

/// It makes no CUDA call, and any thread may use it. Add a page before anything else.
class Ledger {
 public:
  explicit Ledger(bool prints) : prints_(prints) {}

  /// Throws if stalls could not number that many more barriers.
  void require_room(std::uint32_t barriers) const;
  /// The same, or if barriers that are not isolated have the name.
  void require_room(const std::string& name, std::uint32_t barriers) const;
  /// The page must outlive this object's use. It is new, or has been retired.
  void add(detail::MonitorPage& page, Subject subject);
  /// Forgets one page's stalls and failures, and tells checked kernels that its barriers are gone.
  /// Precondition: no kernel uses it.
  void retire(detail::MonitorPage& page);

  /// It takes no lock.
  void abort();
  bool is_aborted() const;
  /// Tells a new abort from an earlier one.
  unsigned abort_calls() const { return abort_calls_; }
  /// Undoes the aborts up to an earlier value of abort_calls().
  void lift_abort(unsigned calls);

  void set_stall_threshold(double seconds);
  /// Whether a wait has reported a stall since the last call.
  bool take_posted();
  /// With reserved barriers numbered apart, in the order of their reservations.
  std::vector<muster_stall_t> stalls() const;
  std::pair<const char*, std::uint32_t> barrier_name(std::uint32_t stall_index) const;
  /// The lines for some of stalls().
  std::vector<std::string> describe(std::span<const muster_stall_t> stalls) const;

  enum class Then { keep, forget };
  Report first_failure(Then then);
  /// Prints each refusal, mismatch and final failure that has not been printed yet. So does every
  /// call that returns or forgets failures.
  void print_failures();

  /// Forgets the stalls and failures. Precondition: no kernel uses the pages.
  void wipe();
  /// Tells checked kernels that the pages' barriers are gone. From now on it prints in any case,
  /// because nobody can ask.
  void close();

 private:
  struct Sheet {
    detail::MonitorPage& page;
    Subject subject;
    std::uint32_t first_index;
    std::array<bool, 2> printed{};
    std::atomic<const Sheet*> next = nullptr;
  };
  struct Found {
    detail::FailureEntry copy;
    detail::FailureEntry* entry;
    const Subject* subject;
    bool* printed;
  };

  /// The failures, earliest first, once they are printed. Precondition: the lock.
  std::vector<Found> collect();
  static void wipe(Sheet& sheet);
  const Sheet& sheet_of(std::uint32_t stall_index) const;

  mutable std::mutex mutex_;
  std::list<Sheet> sheets_;
  std::set<std::string> names_{""};  ///< for barrier_name, whose answers outlast a retired page
  std::atomic<const Sheet*> first_ = nullptr;  ///< starts a chain that needs no lock
  std::atomic<unsigned> abort_calls_ = 0;
  std::uint64_t next_index_ = detail::Label::max_index + 1;
  bool prints_;
  bool has_printed_ = false;  ///< since the last wipe
};

}  // namespace muster::host
