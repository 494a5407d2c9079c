#include "support/report.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>
#include <utility>

namespace muster::bench {
namespace {

void append_once(std::vector<std::string>& list, const std::string& value) {
  if (std::ranges::find(list, value) == list.end()) list.push_back(value);
}

int column_width(const std::string& title) { return std::max<int>(title.size(), 9) + 2; }

double rounded(double value) { return std::round(value * 1e3) / 1e3; }

std::string dotted(std::initializer_list<int> parts) {
  std::string text;
  for (const int part : parts) text.append(text.empty() ? "" : ".").append(std::to_string(part));
  return text;
}

nlohmann::ordered_json versions() {
  int nccl = 0;
  int runtime = 0;
  int driver = 0;
  check(ncclGetVersion(&nccl));
  check(cudaRuntimeGetVersion(&runtime));
  check(cudaDriverGetVersion(&driver));
  return {{"muster", MUSTER_VERSION},
          {"nccl", dotted({nccl / 10000, nccl / 100 % 100, nccl % 100})},
          {"cuda", dotted({runtime / 1000, runtime / 10 % 100})},
          {"driver_api", dotted({driver / 1000, driver / 10 % 100})}};
}

}  // namespace

Report::Report(const Job& job, std::string benchmark)
    : job_(job), benchmark_(std::move(benchmark)) {}

void Report::add(Figure figure, std::vector<double> samples) {
  if (samples.empty()) fail("no samples for " + figure.row + ", " + figure.variant);
  std::ranges::sort(samples);
  const std::size_t count = samples.size();
  const double median = (samples[(count - 1) / 2] + samples[count / 2]) / 2;
  results_.push_back({std::move(figure), median, samples.front(), samples.back()});
}

void Report::reject(const std::string& why) {
  if (job_.rank == 0) std::fprintf(stderr, "error: %s\n", why.c_str());
  has_rejections_ = true;
}

void Report::finish() const {
  if (job_.rank != 0) return;
  int device = 0;
  cudaDeviceProp properties;
  check(cudaGetDevice(&device));
  check(cudaGetDeviceProperties(&properties, device));
  std::printf("%s: %d ranks, %d on each %s, NCCL %s\n", benchmark_.c_str(), job_.size,
              job_.ranks_per_gpu, properties.name, versions()["nccl"].get<std::string>().c_str());

  std::vector<std::string> groups;
  for (const Result& result : results_) append_once(groups, result.figure.group);
  for (const std::string& group : groups) print_table(results_, group);
  print_ratios();
  std::fflush(stdout);
  if (!job_.options.json_path.empty()) write_json(properties.name);
}

void Report::print_table(const std::vector<Result>& results, const std::string& group) {
  std::vector<std::string> rows;
  std::vector<std::string> variants;
  std::string title;
  int width = 0;
  for (const Result& result : results) {
    if (result.figure.group != group) continue;
    append_once(rows, result.figure.row);
    append_once(variants, result.figure.variant);
    title = group + " (" + result.figure.unit + ")";
    width = std::max<int>(width, std::max(title.size(), result.figure.row.size()));
  }

  std::printf("\n%-*s", width, title.c_str());
  for (const std::string& variant : variants) {
    std::printf("%*s", column_width(variant), variant.c_str());
  }
  for (const std::string& row : rows) {
    std::printf("\n%-*s", width, row.c_str());
    for (const std::string& variant : variants) {
      const auto cell = std::ranges::find_if(results, [&](const Result& result) {
        const Figure& figure = result.figure;
        return figure.group == group && figure.row == row && figure.variant == variant;
      });
      if (cell == results.end()) {
        std::printf("%*s", column_width(variant), "-");
      } else {
        std::printf("%*.2f", column_width(variant), cell->median);
      }
    }
  }
  std::printf("\n");
}

void Report::print_ratios() const {
  const std::string group = "best rival over Muster";
  std::vector<Result> ratios;
  std::vector<Result> means;
  for (const Comparison& comparison : comparisons_) {
    double logarithms = 0;
    int rows = 0;
    for (const Result& own : results_) {
      if (own.figure.group != comparison.group || own.figure.variant != comparison.subject)
        continue;
      double best = INFINITY;
      for (const Result& other : results_) {
        if (other.figure.group == comparison.group && other.figure.row == own.figure.row &&
            std::ranges::count(comparison.rivals, other.figure.variant) != 0) {
          best = std::min(best, other.median);
        }
      }
      if (std::isinf(best)) continue;
      ratios.push_back({{group, own.figure.row, comparison.title, "x"}, best / own.median});
      logarithms += std::log(best / own.median);
      ++rows;
    }
    if (rows == 0) continue;
    means.push_back(
        {{group, "geometric mean", comparison.title, "x"}, std::exp(logarithms / rows)});
  }
  ratios.insert(ratios.end(), means.begin(), means.end());
  if (!ratios.empty()) print_table(ratios, group);
}

void Report::write_json(const std::string& card) const {
  const char* team_size = std::getenv("NCCL_LSA_TEAM_SIZE");
  nlohmann::ordered_json run{
      {"benchmark", benchmark_},
      {"card", card},
      {"versions", versions()},
      {"ranks", job_.size},
      {"ranks_per_gpu", job_.ranks_per_gpu},
      {"lsa_team_size", team_size != nullptr ? std::strtol(team_size, nullptr, 10) : job_.size},
      {"samples", job_.options.samples}};
  for (const auto& [figure, median, low, high] : results_) {
    run["results"].push_back({{"group", figure.group},
                              {"row", figure.row},
                              {"variant", figure.variant},
                              {"x", figure.x},
                              {"unit", figure.unit},
                              {"median", rounded(median)},
                              {"min", rounded(low)},
                              {"max", rounded(high)}});
  }
  std::ofstream file(job_.options.json_path);
  file << run << '\n' << std::flush;
  if (!file) fail("cannot write " + job_.options.json_path);
}

}  // namespace muster::bench
