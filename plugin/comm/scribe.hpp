// Writes a rank's file of statistics: when asked, and with a folder also on a stall and at exit.
#pragma once

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <thread>
#include <vector>

#include "monitor.hpp"
#include "statistics.hpp"
#include "statistics_file.hpp"

namespace muster::host {

class Scribe {
 public:
  struct Author {
    std::int64_t comm;
    int rank;
    int ranks;
  };

  /// `folder` may be empty.
  Scribe(Author author, const muster_monitor& monitor, Statistics& statistics,
         std::filesystem::path folder);
  /// Writes for the last time.
  ~Scribe();
  Scribe(const Scribe&) = delete;
  Scribe& operator=(const Scribe&) = delete;

  /// Null is the folder that it was made with.
  void write_on_request(const char* folder);

 private:
  void write(const char* reason, const std::filesystem::path& folder);
  /// Prints the first error, since there is no caller to throw it to.
  void write_unasked(const char* reason);
  void write_last();
  /// Writes if a wait has stalled, or somebody has touched the folder's request file.
  void look();
  /// Updates `stalls_`, and says whether they have changed. Precondition: the lock.
  bool call_roll();
  static void write_all_at_exit();

  Author author_;
  const muster_monitor& monitor_;
  Statistics& statistics_;
  std::filesystem::path folder_;
  std::filesystem::file_time_type request_;  ///< the last one answered
  std::recursive_mutex mutex_;
  std::vector<muster_stall_t> stalls_;
  bool complained_ = false;
  std::jthread watcher_;
};

}  // namespace muster::host
