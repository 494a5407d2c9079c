#include "statistics_file.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <chrono>
#include <climits>
#include <fstream>
#include <iomanip>
#include <locale>
#include <set>
#include <string_view>
#include <system_error>

#include "error.hpp"
#include "wording.hpp"

namespace muster::host {
namespace {

namespace fs = std::filesystem;

std::string trimmed(const char* given) {
  constexpr const char* spaces = " \t\r\n";
  std::string text = given != nullptr ? given : "";
  text.erase(text.find_last_not_of(spaces) + 1);
  return text.erase(0, text.find_first_not_of(spaces));
}

[[noreturn]] void cannot_write(const fs::path& folder, std::error_code error) {
  throw Failure(MUSTER_ERROR_SYSTEM, "cannot write statistics to ", quote(folder.native()), ": ",
                error.message());
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK) != 0) error = {errno, std::generic_category()};
  if (error) cannot_write(folder, error);
}

/// A JSON string.
struct Text {
  std::string_view bytes;

  friend std::ostream& operator<<(std::ostream& out, Text text) {
    out << '"';
    for (const char byte : text.bytes) {
      if (byte == '"' || byte == '\\' || static_cast<unsigned char>(byte) < ' ') {
        out << "\\u" << std::hex << std::setw(4) << int{byte} << std::dec;
      } else {
        out << byte;
      }
    }
    return out << '"';
  }
};

/// Leaves the object open.
void begin_record(std::ostream& out, const char* record, const std::string& name, int kind,
                  std::uint32_t index) {
  constexpr std::array kinds{"lsa",    "gin",  "hierarchical", "stream",
                             "signal", "flag", "transfer",     "grid"};
  out << R"({"record":)" << Text{record} << R"(,"name":)" << Text{name} << R"(,"kind":)"
      << Text{kind == MUSTER_WAIT_HOST ? "host" : kinds.at(kind)} << R"(,"index":)" << index;
}

void print(std::ostream& out, const BarrierReading& barrier) {
  const muster_barrier_statistics_t& numbers = barrier.numbers;
  begin_record(out, "barrier", barrier.name, numbers.kind, numbers.index);
  out << R"(,"and_above":)" << (numbers.and_above != 0) << R"(,"rounds":)" << numbers.rounds
      << R"(,"waited_ns":)" << numbers.waited_ns << R"(,"longest_ns":)" << numbers.longest_ns;
  if (numbers.tagged != 0) out << R"(,"tag":)" << numbers.tag;
  out << R"(,"last":[)";
  for (const muster_lateness_t& late : barrier.last) {
    out << (&late == barrier.last.data() ? "" : ",") << R"({"rank":)" << late.rank
        << R"(,"rounds":)" << late.rounds << R"(,"waited_ns":)" << late.waited_ns << "}";
  }
  out << "]}\n";
}

void print(std::ostream& out, const StatisticsFile& file, const std::string& comm) {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), HOST_NAME_MAX);
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  out << R"({"format":"muster-statistics","version":)" << StatisticsFile::version << R"(,"comm":)"
      << Text{comm} << R"(,"rank":)" << file.rank << R"(,"ranks":)" << file.ranks << R"(,"host":)"
      << Text{host.data()} << R"(,"pid":)" << getpid() << R"(,"reason":)" << Text{file.reason}
      << R"(,"written":)" << now.count() << R"(,"seconds":)" << file.seconds << "}\n";
  for (const auto& [stall, name] : file.stalls) {
    begin_record(out, "stall", name, stall.kind, stall.index);
    out << R"(,"team":)" << stall.team << R"(,"epoch":)" << stall.epoch << R"(,"late_rank":)"
        << stall.late_rank << R"(,"seconds":)" << stall.seconds << "}\n";
  }
  if (!file.failure.empty())
    out << R"({"record":"failure","message":)" << Text{file.failure} << "}\n";
  for (const BarrierReading& barrier : file.readings.barriers) print(out, barrier);
  for (const LongWait& wait : file.readings.long_waits) {
    begin_record(out, "wait", wait.name, wait.kind, wait.index);
    out << R"(,"late_rank":)" << wait.late_rank << R"(,"start_ns":)" << wait.start_ns
        << R"(,"duration_ns":)" << wait.duration_ns << "}\n";
  }
  out << R"({"record":"end"})" << "\n";
}

/// Whatever locale the program has chosen.
void use_json_numbers(std::ostream& out) {
  out.imbue(std::locale::classic());
  out << std::boolalpha << std::fixed << std::setfill('0');
}

}  // namespace

StatisticsSettings StatisticsSettings::parse(const char* enabled, const char* folder) {
  std::string word = trimmed(enabled);
  std::ranges::transform(word, word.begin(), [](unsigned char c) { return std::tolower(c); });
  const bool yes = std::set<std::string>{"on", "1", "yes", "true"}.contains(word);
  const bool no = std::set<std::string>{"off", "0", "no", "false"}.contains(word);
  require(yes || no || word.empty(), "MUSTER_STATISTICS is ", quote(trimmed(enabled)),
          ", but must be on or off");

  StatisticsSettings settings{yes, trimmed(folder)};
  if (settings.folder.empty()) return settings;
  make_folder(settings.folder);
  return {!no, fs::absolute(settings.folder)};  // the program may change its directory
}

void StatisticsFile::write(const fs::path& folder) const {
  make_folder(folder);
  std::ostringstream id;
  use_json_numbers(id);
  id << std::hex << std::setw(16) << comm;
  const std::string name = "muster-" + id.str() + "-rank" + std::to_string(rank) + ".jsonl";
  const fs::path draft = folder / ("." + name + ".part");

  std::ofstream out(draft);
  use_json_numbers(out);
  print(out, *this, id.str());
  out.close();
  std::error_code error(out ? 0 : errno, std::generic_category());
  if (out) fs::rename(draft, folder / name, error);
  if (out && !error) return;
  unlink(draft.c_str());
  cannot_write(folder, error);
}

}  // namespace muster::host
