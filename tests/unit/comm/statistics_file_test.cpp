// The file of statistics, and its settings.
#include "statistics_file.hpp"

#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>
#include <locale>

#include "error.hpp"

namespace muster::host {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::MatchesRegex;
using testing::ThrowsMessage;

class StatisticsFiles : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(folder); }

  std::vector<std::string> lines_of(const char* name) const {
    std::vector<std::string> lines;
    std::ifstream in(folder / name);
    for (std::string line; std::getline(in, line);) lines.push_back(line);
    return lines;
  }

  fs::path folder = fs::path(testing::TempDir()) / ("muster-waits-" + std::to_string(getpid()));
  StatisticsFile file{
      .comm = 0xABC, .rank = 1234, .ranks = 2000, .reason = "stall", .seconds = 2.5};
};

struct GermanNumbers : std::numpunct<char> {
  char do_decimal_point() const override { return ','; }
  char do_thousands_sep() const override { return '.'; }
  std::string do_grouping() const override { return "\3"; }
};

TEST_F(StatisticsFiles, VersionOneHasEveryRecordInAnyLocaleAndNamesStayText) {
  const std::string name = "a\"\\\n\x1b\xC3\xA9";
  file.stalls = {{{1234, 5, MUSTER_WAIT_GRID, 0, 1, 41, 30.25}, name},
                 {{1234, -1, MUSTER_WAIT_HOST, -1, 0, 0, 31}, ""}};
  file.failure = "it failed";
  file.readings.barriers = {{{nullptr, MUSTER_WAIT_FLAG, 16, 1, 1, 17, 1000, 20'000, 3000},
                             "b",
                             {{5, 990, 19'000}, {-1, 4, 1000}}}};
  file.readings.long_waits = {{"b", MUSTER_WAIT_LSA, 2, 5, 1'798'595'620'123'456'789, 20'480}};
  const std::locale before = std::locale::global({std::locale(), new GermanNumbers});
  file.write(folder);
  std::locale::global(before);

  EXPECT_THAT(
      lines_of("muster-0000000000000abc-rank1234.jsonl"),
      ElementsAre(
          MatchesRegex(R"(\{"format":"muster-statistics","version":1,"comm":"0000000000000abc",)"
                       R"("rank":1234,"ranks":2000,"host":".+","pid":[0-9]+,"reason":"stall",)"
                       R"("written":[0-9]{10}\.[0-9]+,"seconds":2\.500000\})"),
          R"({"record":"stall","name":"a\u0022\u005c\u000a\u001b)"
          "\xC3\xA9"
          R"(","kind":"grid","index":1,"team":0,"epoch":41,"late_rank":5,"seconds":30.250000})",
          R"({"record":"stall","name":"","kind":"host","index":0,"team":-1,"epoch":0,)"
          R"("late_rank":-1,"seconds":31.000000})",
          R"({"record":"failure","message":"it failed"})",
          R"({"record":"barrier","name":"b","kind":"flag","index":16,"and_above":true,)"
          R"("rounds":1000,"waited_ns":20000,"longest_ns":3000,"tag":17,"last":[)"
          R"({"rank":5,"rounds":990,"waited_ns":19000},{"rank":-1,"rounds":4,"waited_ns":1000}]})",
          R"({"record":"wait","name":"b","kind":"lsa","index":2,"late_rank":5,)"
          R"("start_ns":1798595620123456789,"duration_ns":20480})",
          R"({"record":"end"})"));
}

TEST_F(StatisticsFiles, ANewFileReplacesTheOldAndLeavesNoDraft) {
  file.failure = "it failed";
  file.write(folder);
  file.failure.clear();
  file.write(folder);
  EXPECT_EQ(lines_of("muster-0000000000000abc-rank1234.jsonl").size(), 2U);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
}

TEST_F(StatisticsFiles, AFolderThatCannotBeUsedIsNamed) {
  fs::create_directories(folder / "muster-0000000000000abc-rank1234.jsonl");
  EXPECT_THAT([&] { file.write(folder); }, ThrowsMessage<Failure>(HasSubstr(folder.string())));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
  std::ofstream(folder / "file") << "text";
  EXPECT_THAT([&] { StatisticsSettings::parse(nullptr, (folder / "file/waits").c_str()); },
              ThrowsMessage<Failure>(HasSubstr("Not a directory")));
}

TEST_F(StatisticsFiles, SettingsAcceptWhatPeopleType) {
  for (const char* yes : {"on", " ON ", "1", "True", "yes\n"})
    EXPECT_TRUE(StatisticsSettings::parse(yes, nullptr).enabled) << yes;
  for (const char* no : {"Off", "0", " FALSE", "no", "", " "})
    EXPECT_FALSE(StatisticsSettings::parse(no, " ").enabled) << no;
  EXPECT_FALSE(StatisticsSettings::parse(nullptr, nullptr).enabled);
  EXPECT_THAT([] { StatisticsSettings::parse("./waits", nullptr); },
              ThrowsMessage<Failure>(HasSubstr("MUSTER_STATISTICS is \"./waits\", but must be")));

  const fs::path spaced = folder / "My Waits";
  const auto settings = StatisticsSettings::parse(nullptr, (" " + spaced.string() + " ").c_str());
  EXPECT_TRUE(settings.enabled);
  EXPECT_EQ(settings.folder, spaced);
  EXPECT_TRUE(fs::is_directory(spaced));
  EXPECT_FALSE(StatisticsSettings::parse("off", spaced.c_str()).enabled);
}

}  // namespace
}  // namespace muster::host
