// A benchmark's results, as tables for people and as JSON for plots.
#pragma once

#include <string>
#include <utility>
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

/// In each row of a group, the time of the fastest rival over the subject's.
struct Comparison {
  std::string title;
  std::string group;
  std::string subject;
  std::vector<std::string> rivals;
};

class Report {
 public:
  Report(const Job& job, std::string benchmark);

  /// Records the median and the spread of `samples`.
  void add(Figure figure, std::vector<double> samples);

  /// Adds a column to the table of ratios, which follows the others.
  void compare(Comparison comparison) { comparisons_.push_back(std::move(comparison)); }

  /// Collective. Lets the other measurements go on, and makes the program fail after them.
  void reject(const std::string& why);
  bool has_rejections() const { return has_rejections_; }

  /// On rank 0, prints the tables and writes the file named with --json.
  void finish() const;

 private:
  struct Result {
    Figure figure;
    double median;
    double low;
    double high;
  };

  static void print_table(const std::vector<Result>& results, const std::string& group);
  void print_ratios() const;
  void write_json(const std::string& card) const;

  const Job& job_;
  std::string benchmark_;
  std::vector<Result> results_;
  std::vector<Comparison> comparisons_;
  bool has_rejections_ = false;
};

}  // namespace muster::bench
