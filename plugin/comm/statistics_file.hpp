// A rank's file of statistics, and the settings that ask for it. docs/statistics.md has the format.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "readings.hpp"

namespace muster::host {

struct StatisticsSettings {
  /// From MUSTER_STATISTICS and MUSTER_STATISTICS_FOLDER, either of which may be null. Throws if
  /// one is unusable. It makes the folder.
  static StatisticsSettings parse(const char* enabled, const char* folder);

  bool enabled = false;
  std::filesystem::path folder;  ///< empty if the ranks write nothing unasked
};

struct NamedStall {
  muster_stall_t stall;  ///< with the index that the kernel used
  std::string name;
};

struct StatisticsFile {
  static constexpr int version = 1;

  std::int64_t comm;
  int rank;
  int ranks;
  const char* reason;
  double seconds;
  std::vector<NamedStall> stalls;
  std::string failure;
  Readings readings;

  /// Makes the folder, and replaces this rank's file in one step. Throws if it cannot.
  void write(const std::filesystem::path& folder) const;
};

}  // namespace muster::host
