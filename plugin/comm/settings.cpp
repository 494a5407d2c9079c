#include "settings.hpp"

#include <span>
#include <string_view>

#include "error.hpp"
#include "growing.hpp"
#include "muster/detail/monitor.hpp"

namespace muster::host {
namespace {

constexpr std::int64_t max_declared = 4096;
constexpr std::int64_t max_barriers = 1 << 20;

void require_range(const char* name, std::int64_t value, std::int64_t low, std::int64_t high) {
  require(value >= low && value <= high, name, " is ", value, ", but must be from ", low, " to ",
          high);
}

template <class Shape>
std::vector<Shape> copy_list(const char* name, const Shape* list, std::size_t count) {
  require(count <= max_declared, name, " has ", count, " entries, but may have ", max_declared);
  require(list != nullptr || count == 0, name, " is null, but its count is ", count);
  return {list, list + count};
}

}  // namespace

// FNV-1a.
std::int64_t digest(std::span<const std::byte> bytes) {
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const std::byte byte : bytes) {
    hash = (hash ^ std::to_integer<std::uint64_t>(byte)) * 0x100000001B3;
  }
  return static_cast<std::int64_t>(hash);
}

void require_stall_seconds(double seconds) {
  require(seconds >= 0, "stall_seconds is ", seconds, ", but must be 0 or more");
}

std::vector<Term> reservation_terms(const char* name, int count) {
  require(name != nullptr && *name != 0, "barriers need a name, with no null character in it");
  require_range("the number of barriers", count, 1, max_barriers);
  return {{"the name", digest(std::as_bytes(std::span(std::string_view(name)))), true},
          {"the number of barriers", count}};
}

Settings Settings::parse(const muster_config_t* given) {
  const muster_config_t config =
      read_over(MUSTER_CONFIG_INITIALIZER, given, "MUSTER_CONFIG_INITIALIZER");
  if (config.device_layout != MUSTER_DEVICE_LAYOUT) {
    throw Failure(MUSTER_ERROR_VERSION, "the program's Muster headers have device layout ",
                  config.device_layout, " and libmuster has ", MUSTER_DEVICE_LAYOUT,
                  ": build the program with the library's headers");
  }
  require_range("barriers", config.barriers, 1, max_barriers);
  require_range("stream_barriers", config.stream_barriers, 0, 1 << 16);
  require_range("grid_barriers", config.grid_barriers, 0, 1024);
  require_range("gin", config.gin, MUSTER_GIN_AUTOMATIC, MUSTER_GIN_FULL);
  require_range("gin_contexts", config.gin_contexts, 1, 1024);
  require_range("gin_signals", config.gin_signals, 0, detail::Label::max_index);
  require_range("gin_reserved_signals", config.gin_reserved_signals, 0, detail::Label::max_index);
  require_range("gin_fan_out", config.gin_fan_out, 2, Status::max_ranks);
  require_stall_seconds(config.stall_seconds);

  Settings settings{config};
  settings.config.teams = nullptr;
  settings.config.hierarchies = nullptr;
  settings.teams = copy_list("teams", config.teams, config.team_count);
  settings.hierarchies = copy_list("hierarchies", config.hierarchies, config.hierarchy_count);
  return settings;
}

std::vector<Term> Settings::terms() const {
  return {{"libmuster's NCCL headers", NCCL_VERSION_CODE},
          {"nccl_version", config.nccl_version},
          {"barriers", config.barriers},
          {"stream_barriers", config.stream_barriers},
          {"grid_barriers", config.grid_barriers},
          {"multimem", config.multimem != 0 ? 1 : 0},
          {"gin", config.gin},
          {"gin_contexts", config.gin_contexts},
          {"gin_signals", config.gin_signals},
          {"gin_fan_out", config.gin_fan_out},
          {"gin_strong_signals", config.gin_strong_signals != 0 ? 1 : 0},
          {"gin_compact", config.gin_compact != 0 ? 1 : 0},
          {"final_timeouts", config.final_timeouts != 0 ? 1 : 0},
          {"gin_reserved_signals", config.gin_reserved_signals},
          {"teams", digest(std::as_bytes(std::span(teams))), true},
          {"hierarchies", digest(std::as_bytes(std::span(hierarchies))), true}};
}

}  // namespace muster::host
