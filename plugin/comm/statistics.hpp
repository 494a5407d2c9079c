// A communicator's tables of wait statistics, in device memory.
#pragma once

#include <chrono>
#include <cstdint>
#include <future>
#include <list>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "cuda.hpp"
#include "readings.hpp"

namespace muster::host {

/// Any thread may use it, also while kernels spin. Destroy it in a SetUpScope, once they have
/// ended.
class Statistics {
 public:
  Statistics(int device, int ranks) : device_(device), ranks_(ranks) {}
  ~Statistics();
  Statistics(const Statistics&) = delete;
  Statistics& operator=(const Statistics&) = delete;

  /// `word` is where a set of barriers' kernels look for their table. Sets of one name share a
  /// table, which outlasts them.
  void add(const std::string& name, int barriers, std::uint64_t* word);
  /// Precondition: a SetUpScope.
  void remove(std::uint64_t* word);

  void enable(bool enabled);
  void clear();
  /// How long they have been on, since they were last cleared.
  double seconds() const;

  /// Throws if the copy takes longer: it can queue behind calls that wait for a stalled kernel.
  Readings read(std::chrono::milliseconds patience);

 private:
  using Clock = std::chrono::steady_clock;

  struct Sheet {
    std::string name;
    std::uint32_t last_index;
    std::set<std::uint64_t*> words;
    StreamMemory memory;
  };

  // These three need the lock and a SetUpScope.
  void allocate(Sheet& sheet) const;
  void connect(const Sheet& sheet, bool enabled) const;
  void zero(const Sheet& sheet) const;

  std::size_t bytes(const Sheet& sheet) const;
  Readings copy_out() const;

  int device_;
  int ranks_;
  Stream stream_;  ///< from when statistics were first on, as is each sheet's memory
  mutable std::mutex mutex_;
  std::list<Sheet> sheets_;

  mutable std::mutex clock_mutex_;  ///< never held during a CUDA call
  std::optional<Clock::time_point> enabled_since_;
  Clock::duration earlier_{};

  std::mutex reader_mutex_;
  std::future<Readings> reader_;
};

}  // namespace muster::host
