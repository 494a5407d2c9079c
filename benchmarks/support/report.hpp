// A benchmark's results, as tables for people and as JSON for plots.
#pragma once

#include <string>
#include <vector>

#include "support/job.hpp"

namespace muster::bench {

/// One cell of a table.
struct Figure {
  std::string group;    ///< the table, such as "coops"
  std::string row;      ///< what is held equal, such as "512 threads"
  std::string variant;  ///< what is compared, such as "NCCL" or "Muster"
  std::string unit = "us";
  double x = 0;  ///< the row as a number where a plot needs one, such as bytes
};

class Report {
 public:
  Report(const Job& job, std::string benchmark);

  /// Records the median and the spread of `samples`.
  void add(Figure figure, std::vector<double> samples);

  /// On rank 0, prints the tables and writes the file named with --json.
  void finish() const;

 private:
  struct Result {
    Figure figure;
    double median;
    double low;
    double high;
  };

  void print_table(const std::string& group) const;
  void write_json(const std::string& card) const;

  const Job& job_;
  std::string benchmark_;
  std::vector<Result> results_;
};

}  // namespace muster::bench
