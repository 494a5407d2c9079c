#include "support/run.hpp"

#include <CLI/CLI.hpp>
#include <exception>

namespace muster::bench {

int run(int argc, char** argv, const std::string& name, const std::string& description,
        const std::function<void(const Job&, Report&)>& body) try {
  Options options;
  CLI::App app{description};
  app.add_option("--json", options.json_path, "Also write the results to this file");
  app.add_option("--samples", options.samples, "Timings for each figure")
      ->check(CLI::PositiveNumber);
  app.add_option("--only", options.only, "Run only these groups of measurements")->delimiter(',');
  CLI11_PARSE(app, argc, argv);

  const Job job(options);
  try {
    Report report(job, name);
    body(job, report);
    report.finish();
    return report.has_rejections() ? 1 : 0;
  } catch (const std::exception& error) {
    fail(error.what());  // before the job's destructor, which waits for the other ranks
  }
} catch (const std::exception& error) {
  fail(error.what());
}

}  // namespace muster::bench
