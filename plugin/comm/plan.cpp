#include "plan.hpp"

#include <algorithm>
#include <optional>
#include <set>

#include "error.hpp"

namespace muster::host {
namespace {

using detail::GinStep;
using detail::Members;
using Shape = muster_team_shape_t;

/// The team of this shape that holds `rank`, if one does.
std::optional<Members> team_of(const Shape& shape, int rank, int world_size) {
  int first = shape.first;
  if (first == MUSTER_TEAM_REPEATED) {
    const int block = shape.size * shape.stride;
    if (rank >= world_size / block * block) return std::nullopt;
    first = rank / block * block + rank % shape.stride;
  }
  const int distance = rank - first;
  if (distance < 0 || distance % shape.stride != 0 || distance / shape.stride >= shape.size) {
    return std::nullopt;
  }
  return Members{shape.size, distance / shape.stride, first, shape.stride};
}

void require_fits(const Shape& shape, std::size_t number, int world_size) {
  const std::string team =
      join("declared team ", number, " (size ", shape.size, ", stride ", shape.stride);
  require(shape.size >= 1 && shape.stride >= 1, team, ") needs a size and a stride of 1 or more");
  const std::int64_t block = std::int64_t{shape.size} * shape.stride;
  if (shape.first == MUSTER_TEAM_REPEATED) {
    require(block <= world_size, team, ") repeats every ", block, " ranks, but there are ",
            world_size, ": give its first rank to declare a single team");
  } else {
    require(shape.first >= 0 && shape.first + block - shape.stride < world_size, team, ", first ",
            shape.first, ") leaves the communicator's ", world_size, " ranks");
  }
}

class Planner {
 public:
  Planner(const Settings& settings, const Position& position, const muster_window_info_t& storage,
          int first_signal)
      : config_(settings.config), position_(position), storage_(storage), signals_(first_signal) {}

  std::size_t bytes() const { return bytes_; }

  int signals() const {
    // NCCL's proxy carries a signal's number in 24 bits.
    require(position_.gin == MUSTER_GIN_NONE || signals_ <= 1 << 24, "these settings need ",
            signals_, " GIN signals, and GIN has ", 1 << 24, ": ask for fewer barriers or teams",
            config_.gin_compact != 0 ? "" : ", or turn the setting 'gin_compact' on");
    return static_cast<int>(signals_);
  }

  /// Returns the first of them.
  int set_signals_aside(int count) {
    const int first = signals();
    if (position_.gin != MUSTER_GIN_NONE) signals_ += count;
    return first;
  }

  /// With so many indices of each kind. `inner_size` is that of a hierarchy around an outer team.
  detail::TeamRecord team(const Shape& shape, int lsa_barriers, int gin_barriers,
                          int inner_size = 1) {
    detail::TeamRecord record{};
    const std::optional<Members> members = team_of(shape, position_.rank, position_.size);
    const bool has_lsa = lsa_barriers > 0 && shape.size <= position_.lsa_size;
    const bool has_gin = gin_barriers > 0 && connects(shape);
    bytes_ += detail::TagRecord::bytes(shape.size) *
              ((has_lsa ? lsa_barriers : 0) + (has_gin ? gin_barriers : 0));
    if (storage_.first_peer != nullptr && (has_lsa || has_gin)) {
      record.records = static_cast<char*>(storage_.first_peer) +
                       storage_.lsa_rank * storage_.peer_stride + bytes_;
    }
    if (has_lsa) {
      if (members && within_lsa_team(*members)) place(record, shape, bytes_, lsa_barriers);
      bytes_ += std::size_t{detail::LsaRecord::bytes(shape.size)} * lsa_barriers;
    }
    if (has_gin) {
      const bool compact = config_.gin_compact != 0;
      record.signals = reserve(compact ? GinStep::compact_signal_count(inner_size, shape.size)
                                       : GinStep::signal_count(shape.size, config_.gin_fan_out),
                               gin_barriers);
      if (compact) record.signals.shape |= detail::Signals::compact_bit;
      record.add_gin_indices(gin_barriers);
    }
    if (!members) return {};
    record.size = members->size;
    record.rank = members->rank;
    record.first = members->first;
    record.stride = members->stride;
    return record;
  }

  detail::HierarchyRecord hierarchy(const Shape& inner, const Shape& outer, int barriers,
                                    int grids = 0, int lsa_grids = 0) {
    detail::HierarchyRecord record{team(inner, barriers + grids, 0)};
    bytes_ += detail::GridRecord::bytes(inner.size) * (grids + lsa_grids);
    const bool all_put = position_.gin == MUSTER_GIN_FULL && inner.size > 1;
    record.outer = team(outer, 0, barriers + grids, all_put ? inner.size : 1);
    if (all_put) {
      record.all_signals = config_.gin_compact != 0
                               ? record.outer.signals
                               : reserve(std::int64_t{inner.size} * outer.size, barriers + grids);
    }
    if (record.inner.lsa_barriers != 0) record.inner.lsa_barriers = barriers;
    if (record.outer.gin_indices() != 0) record.outer.add_gin_indices(-grids);
    record.set_grid_barriers(grids);
    return record.inner.size > 0 && record.outer.size > 0 ? record : detail::HierarchyRecord{};
  }

  /// The members must form a grid, with inner teams as rows and outer teams as columns.
  void require_grid(const Shape& inner, const Shape& outer, std::size_t number) const {
    const auto row = team_of(inner, position_.rank, position_.size);
    const auto column = team_of(outer, position_.rank, position_.size);
    if (!row || !column) return;
    const std::string name = join("declared hierarchy ", number);
    require(within_lsa_team(*row), "the inner team of ", name, " spans LSA teams");
    require(outer.size == 1 || connects(outer), "GIN does not connect the outer team of ", name,
            ": ask for full connections");
    const Members grid = detail::product(*row, *column);
    std::set<int> seen;
    for (int member = 0; member < grid.size; ++member) {
      const int rank = grid.world_rank(member);
      const auto its_row = team_of(inner, rank, position_.size);
      const auto its_column = team_of(outer, rank, position_.size);
      require(seen.insert(rank).second && its_row && its_column &&
                  its_row->rank == member % row->size && its_column->rank == member / row->size,
              "the teams of ", name, " do not form a grid at rank ", rank,
              ": each outer team must hold the same position of every inner team");
    }
  }

 private:
  bool within_lsa_team(const Members& members) const {
    return members.first / position_.lsa_size ==
           members.world_rank(members.size - 1) / position_.lsa_size;
  }

  bool connects(const Shape& shape) const {
    return position_.gin == MUSTER_GIN_FULL ||
           (position_.gin == MUSTER_GIN_RAIL &&
            (shape.size == 1 || shape.stride % position_.lsa_size == 0));
  }

  void place(detail::TeamRecord& record, const Shape& shape, std::size_t offset,
             int barriers) const {
    record.lsa_barriers = barriers;
    if (storage_.first_peer == nullptr) return;
    record.peer_stride = shape.size > 1 ? storage_.peer_stride * shape.stride : 0;
    // A multicast reaches the whole LSA team, so smaller teams cannot use it.
    if (storage_.multicast != nullptr && shape.size == position_.lsa_size) {
      record.multicast_records = static_cast<char*>(storage_.multicast) + offset;
    }
  }

  detail::Signals reserve(std::int64_t per_index, int barriers) {
    const detail::Signals reserved{static_cast<std::uint32_t>(signals_),
                                   static_cast<std::uint32_t>(per_index)};
    signals_ += std::min<std::int64_t>(per_index, 1 << 25) * barriers;
    return reserved;
  }

  const muster_config_t& config_;
  const Position& position_;
  const muster_window_info_t& storage_;
  std::size_t bytes_ = 0;
  std::int64_t signals_;
};

Plan lay_out(Planner& planner, const Settings& settings, const Position& position, int barriers,
             int grid_barriers, int stream_barriers, bool whole_rail = false) {
  require(position.size <= Status::max_ranks, "the communicator has ", position.size,
          " ranks, and Muster serves ", Status::max_ranks);
  const Shape lsa{position.lsa_size, 1, MUSTER_TEAM_REPEATED};
  const Shape rail{position.size / position.lsa_size, position.lsa_size, MUSTER_TEAM_REPEATED};
  std::vector<Shape> shapes{lsa, rail, {position.size, 1, 0}};
  for (std::size_t number = 0; number < settings.teams.size(); ++number) {
    require_fits(settings.teams[number], number, position.size);
    shapes.push_back(settings.teams[number]);
  }

  Plan plan{.barriers = barriers};
  for (int team = 0; team < std::ssize(shapes); ++team) {
    // The compact layout spares its signals for the teams that somebody has asked for.
    const bool asked_for = team >= MUSTER_TEAM_DECLARED || (whole_rail && team == MUSTER_TEAM_RAIL);
    const int gin_barriers = settings.config.gin_compact == 0 || asked_for ? barriers : 1;
    plan.teams.push_back(planner.team(shapes[team], barriers, gin_barriers));
  }
  plan.hierarchies.push_back(planner.hierarchy(lsa, rail, barriers, grid_barriers, grid_barriers));
  for (std::size_t number = 0; number < settings.hierarchies.size(); ++number) {
    const auto [inner, outer] = settings.hierarchies[number];
    for (const int team : {inner, outer}) {
      require(team >= 0 && team < std::ssize(shapes), "declared hierarchy ", number, " names team ",
              team, ", which was not declared");
    }
    planner.require_grid(shapes[inner], shapes[outer], number);
    plan.hierarchies.push_back(
        planner.hierarchy(shapes[inner], shapes[outer], barriers, grid_barriers));
  }
  plan.stream = planner.hierarchy(lsa, rail, 2 * stream_barriers);
  plan.bytes = planner.bytes();
  plan.signals = planner.signals();
  return plan;
}

}  // namespace

Plan Plan::make(const Settings& settings, const Position& position,
                const muster_window_info_t& storage) {
  const muster_config_t& config = settings.config;
  Planner planner(settings, position, storage, config.gin_signals);
  Plan plan = lay_out(planner, settings, position, config.barriers,
                      static_cast<int>(config.grid_barriers), config.stream_barriers);
  plan.reset_signal = planner.set_signals_aside(1);
  plan.first_pool_signal = planner.set_signals_aside(config.gin_reserved_signals);
  plan.signals = planner.signals();
  return plan;
}

Plan Plan::reserve(const Settings& settings, const Position& position, const Plan& whole, int count,
                   int first_signal, const muster_window_info_t& storage) {
  Planner planner(settings, position, storage, first_signal);
  Plan plan =
      lay_out(planner, settings, position, count, settings.reserved_grid_barriers(count), 0);
  require(plan.signals <= whole.signals, "cannot reserve ", count, " barriers: they need ",
          plan.signals - first_signal, " GIN signals, and ", whole.signals - first_signal,
          " are left. Raise gin_reserved_signals to ", plan.signals - whole.first_pool_signal);
  return plan;
}

Plan Plan::isolate(const Settings& settings, Position position, int count,
                   const muster_window_info_t& storage) {
  const bool crosses = position.gin != MUSTER_GIN_NONE && position.size > position.lsa_size;
  position.gin = crosses ? MUSTER_GIN_RAIL : MUSTER_GIN_NONE;
  const Settings undeclared{.config = settings.config};
  Planner planner(undeclared, position, storage, 0);
  Plan plan = lay_out(planner, undeclared, position, count, 0, 0, /*whole_rail=*/true);
  plan.reset_signal = planner.set_signals_aside(1);
  plan.first_pool_signal = plan.signals = planner.signals();
  return plan;
}

void require_signals_fit(const Settings& settings, const Position& position, const Plan& plan,
                         int limit, std::string_view backend) {
  if (plan.signals <= limit) return;
  throw Failure(MUSTER_ERROR_UNSUPPORTED, plan.barriers, " barriers on ", position.size,
                " ranks need ", plan.signals, " GIN signals on each context, and ", backend,
                " has room for ", limit, ": ",
                settings.config.gin_compact != 0
                    ? "ask"
                    : "turn the setting 'gin_compact' on, and if that is not enough ask",
                " for fewer barriers, declared teams, contexts or signals of your own");
}

}  // namespace muster::host
