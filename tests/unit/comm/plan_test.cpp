#include "plan.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <functional>
#include <random>

#include "error.hpp"

namespace muster::host {
namespace {

constexpr int repeated = MUSTER_TEAM_REPEATED;
constexpr std::array bounded_fields{&muster_config_t::barriers,
                                    &muster_config_t::stream_barriers,
                                    &muster_config_t::gin,
                                    &muster_config_t::gin_contexts,
                                    &muster_config_t::gin_signals,
                                    &muster_config_t::gin_fan_out,
                                    &muster_config_t::gin_reserved_signals};

Settings declare(std::vector<muster_team_shape_t> teams,
                 std::vector<muster_hierarchy_shape_t> hierarchies = {}) {
  Settings settings = Settings::parse(nullptr);
  settings.teams = std::move(teams);
  settings.hierarchies = std::move(hierarchies);
  return settings;
}

void expect_failure(const char* cause, const std::function<void()>& action) {
  EXPECT_THAT(action, testing::ThrowsMessage<Failure>(testing::HasSubstr(cause)));
}

using Range = std::pair<std::int64_t, std::int64_t>;

/// Collects half-open ranges and requires that none overlap or pass `end`.
void expect_disjoint(std::vector<Range> ranges, std::int64_t end) {
  std::erase_if(ranges, [](const auto& range) { return range.first == range.second; });
  std::ranges::sort(ranges);
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    EXPECT_LE(ranges[i].second, i + 1 < ranges.size() ? ranges[i + 1].first : end);
  }
}

/// The bytes and the signals that kernels reach through their views.
struct Footprint {
  const char* memory;
  std::vector<Range> bytes;
  std::vector<Range> signals;

  void add(const void* start, std::size_t size) {
    const std::int64_t offset = static_cast<const char*>(start) - memory;
    EXPECT_GE(offset, 0);
    EXPECT_EQ(offset % 128, 0);
    bytes.emplace_back(offset, offset + size);
  }
  void add(const detail::LsaView& view) {
    if (!view.valid) return;
    add(view.epoch, detail::LsaRecord::bytes(view.size));
    add(view.tags, detail::TagRecord::bytes(view.size));
  }
  void add(const detail::GinView& view, std::uint32_t per_index) {
    if (view.valid) signals.emplace_back(view.first_signal, view.first_signal + per_index);
  }
  void add(const detail::HierarchicalView& view, const detail::HierarchyRecord& record) {
    add(view.inner);
    add(view.outer, record.outer.signals.per_index());
    if (record.all_signals.compact()) {
      EXPECT_EQ(view.senders.first_signal, view.outer.first_signal);
    } else {
      add(view.senders, record.all_signals.per_index());
    }
    if (view.outer.valid) add(view.outer.tags, detail::TagRecord::bytes(view.outer.members.size));
  }
};

/// Requires `grids` grid barriers on each hierarchy, apart from each other and from all others.
void expect_grids_apart(const Plan& plan, std::uint32_t grids, const char* memory, Range below) {
  const detail::Attachment attachment{
      .topology = {.gin_contexts = plan.signals > 0 ? 1 : 0},
      .world = plan.hierarchies[0],
      .declared_teams = plan.teams.data() + detail::Attachment::built_in_teams,
      .declared_hierarchies = plan.hierarchies.data() + 1,
      .declared_hierarchy_count = static_cast<std::uint32_t>(plan.hierarchies.size() - 1)};
  const auto site = [](std::uint32_t index) { return detail::Site{.label = {.index = index}}; };
  constexpr GinContext all = GinContext::all;
  const std::uint32_t barriers = plan.barriers;
  Footprint used{memory, {}, {below}};
  for (std::uint32_t index = 0; index <= barriers; ++index) {
    for (const detail::TeamRecord& team : plan.teams) {
      used.add(lsa_view({}, team, site(index)));
      used.add(gin_view({}, team, site(index), all), team.signals.per_index());
    }
    used.add(hierarchical_view({}, plan.stream, site(index), all), plan.stream);
  }
  for (int number = 0; number < std::ssize(plan.hierarchies); ++number) {
    const Hierarchy hierarchy{number};
    const detail::HierarchyRecord& record = plan.hierarchies[number];
    for (std::uint32_t index = 0; index < barriers; ++index) {
      used.add(hierarchical_view(attachment, hierarchy, index, all), record);
    }
    const auto beyond = hierarchical_view(attachment, hierarchy, barriers, all);
    EXPECT_FALSE(beyond.inner.valid || beyond.outer.valid);
    EXPECT_FALSE(grid_view(attachment, hierarchy, grids).valid);
    for (std::uint32_t index = 0; index < grids; ++index) {
      const detail::GridView grid = grid_view(attachment, hierarchy, index);
      const auto network = network_view_of_grid(attachment, hierarchy, index, all);
      ASSERT_TRUE(grid.valid && network.inner.valid);
      ASSERT_EQ(network.outer.valid, record.outer.gin_indices() > 0);
      used.add(grid.record, detail::GridRecord::bytes(grid.size));
      used.add(network, record);
    }
  }
  for (std::uint32_t index = 0; index <= grids; ++index) {
    const detail::GridView grid = grid_view(attachment, Hierarchy::lsa, index);
    ASSERT_EQ(grid.valid, index < grids);
    if (grid.valid) used.add(grid.record, detail::GridRecord::bytes(grid.size));
  }
  expect_disjoint(used.bytes, static_cast<std::int64_t>(plan.bytes));
  expect_disjoint(used.signals, plan.signals);
}

TEST(Plan, GridBarriersOverlapNothingInAnyHierarchyOrReservation) {
  std::vector<char> memory(12 << 20);
  const muster_window_info_t storage{.first_peer = memory.data()};
  const Settings rows_of_two = declare({{2, 1, repeated}, {4, 2, repeated}}, {{3, 4}});
  const Settings rails = declare({}, {{MUSTER_TEAM_LSA, MUSTER_TEAM_RAIL}});
  for (auto [settings, position] : {std::pair(rows_of_two, Position{5, 8, 4, MUSTER_GIN_FULL}),
                                    {rails, {5, 8, 4, MUSTER_GIN_RAIL}},
                                    {rails, {1, 3, 1, MUSTER_GIN_FULL}},
                                    {rails, {33, 40, 40, MUSTER_GIN_NONE}}}) {
    for (const auto& [grids, compact] : {std::pair{0, 0}, {1, 0}, {3, 0}, {0, 1}, {3, 1}}) {
      settings.config.gin_compact = compact;
      settings.config.barriers = 2;
      settings.config.grid_barriers = grids;
      settings.config.gin_signals = 3;
      settings.config.gin_reserved_signals = 1000;
      const Plan whole = Plan::make(settings, position, storage);
      ASSERT_LE(whole.bytes, memory.size());
      expect_grids_apart(whole, grids, memory.data(), {0, std::min(3, whole.signals)});
      for (const int count : {2, 5}) {
        const int first = whole.first_pool_signal;
        const Plan plan = Plan::reserve(settings, position, whole, count, first, storage);
        expect_grids_apart(plan, std::min(grids, count), memory.data(), {0, first});
      }
    }
  }
}

TEST(Plan, MembersAgreeAndNoTwoBarriersShareStorage) {
  std::mt19937 random(2);
  const auto up_to = [&](int most) { return 1 + static_cast<int>(random() % most); };
  std::vector<char> memory(4 << 20);
  const muster_window_info_t storage{.first_peer = memory.data()};
  for (int trial = 0; trial < 200; ++trial) {
    const int lsa_size = up_to(8);
    const int size = lsa_size * up_to(5);
    const int team_size = up_to(size);
    const int stride = up_to(size / team_size);
    Settings settings = declare({{team_size, stride, repeated},
                                 {team_size, stride, up_to(size - (team_size - 1) * stride) - 1}});
    settings.config.gin_signals = 3;
    settings.config.gin_fan_out = 1 + up_to(4);
    const auto gin = static_cast<muster_gin_connections_t>(up_to(3));
    const auto plan_of = [&](int rank) {
      return Plan::make(settings, {rank, size, lsa_size, gin}, storage);
    };

    const int rank = up_to(size) - 1;
    const Plan plan = plan_of(rank);
    for (std::size_t number = 0; number < plan.teams.size(); ++number) {
      const detail::TeamRecord& mine = plan.teams[number];
      for (int member = 0; member < mine.size; ++member) {
        const detail::TeamRecord theirs = plan_of(mine.members().world_rank(member)).teams[number];
        EXPECT_EQ(std::tuple(theirs.rank, theirs.first, theirs.records, theirs.signals.first,
                             theirs.lsa_barriers, theirs.gin_barriers),
                  std::tuple(member, mine.first, mine.records, mine.signals.first,
                             mine.lsa_barriers, mine.gin_barriers));
      }
    }

    std::vector<Range> bytes;
    std::vector<Range> signals{{0, 3}};
    std::vector<detail::TeamRecord> teams = plan.teams;
    for (const detail::HierarchyRecord& hierarchy : {plan.hierarchies[0], plan.stream}) {
      teams.insert(teams.end(), {hierarchy.inner,
                                 hierarchy.outer,
                                 {.gin_barriers = hierarchy.outer.gin_barriers,
                                  .signals = hierarchy.all_signals}});
    }
    for (const detail::TeamRecord& team : teams) {
      const std::int64_t offset = team.lsa_barriers > 0 ? team.records - memory.data() : 0;
      bytes.emplace_back(offset, offset + team.lsa_barriers * detail::LsaRecord::bytes(team.size));
      signals.emplace_back(team.signals.first,
                           team.signals.first + team.gin_barriers * team.signals.per_index());
    }
    expect_disjoint(bytes, static_cast<std::int64_t>(plan.bytes));
    expect_disjoint(signals, plan.signals);
  }
}

TEST(Plan, ATeamGetsOnlyTheBarriersThatCanReachIt) {
  const Settings settings = declare({{2, 1, 3}, {2, 4, repeated}, {2, 1, 0}});
  const Plan plan = Plan::make(settings, {3, 8, 4, MUSTER_GIN_RAIL});
  const auto counts = [&](int team) {
    return std::pair(plan.teams[team].lsa_barriers, plan.teams[team].gin_barriers);
  };
  EXPECT_EQ(counts(MUSTER_TEAM_LSA), std::pair(64U, 0U));
  EXPECT_EQ(counts(MUSTER_TEAM_RAIL), std::pair(0U, 64U));
  EXPECT_EQ(counts(MUSTER_TEAM_WORLD), std::pair(0U, 0U));
  EXPECT_EQ(counts(MUSTER_TEAM_DECLARED), std::pair(0U, 0U));
  EXPECT_EQ(counts(MUSTER_TEAM_DECLARED + 1), std::pair(0U, 64U));
  EXPECT_EQ(plan.teams[MUSTER_TEAM_DECLARED + 2].size, 0);
}

TEST(Plan, OnlyTheWholeLsaTeamUsesMulticast) {
  std::vector<char> memory(4 << 20);
  const Plan plan = Plan::make(declare({{2, 1, repeated}}), {0, 4, 4, MUSTER_GIN_NONE},
                               {.first_peer = memory.data(), .multicast = memory.data()});
  EXPECT_NE(plan.teams[MUSTER_TEAM_LSA].multicast_records, nullptr);
  EXPECT_NE(plan.hierarchies[0].inner.multicast_records, nullptr);
  EXPECT_EQ(plan.teams[MUSTER_TEAM_DECLARED].multicast_records, nullptr);
}

TEST(Plan, TeamsAndHierarchiesThatDoNotFitAreExplained) {
  const auto plan = [](const Settings& settings, muster_gin_connections_t gin = MUSTER_GIN_FULL) {
    return [=] { Plan::make(settings, {0, 8, 4, gin}); };
  };
  expect_failure("1 or more", plan(declare({{0, 1, 0}})));
  expect_failure("1 or more", plan(declare({{2, 0, repeated}})));
  expect_failure("repeats every", plan(declare({{INT32_MAX, INT32_MAX, repeated}})));
  expect_failure("first -2", plan(declare({{2, 1, -2}})));
  expect_failure("repeats every 9 ranks", plan(declare({{3, 3, repeated}})));
  expect_failure("leaves the communicator", plan(declare({{3, 3, 2}})));
  expect_failure("leaves the communicator", plan(declare({{INT32_MAX, INT32_MAX, INT32_MAX}})));
  expect_failure("names team 3", plan(declare({}, {{0, 3}})));
  expect_failure("names team -1", plan(declare({}, {{-1, 0}})));
  expect_failure("spans LSA teams", plan(declare({}, {{MUSTER_TEAM_WORLD, MUSTER_TEAM_RAIL}})));
  expect_failure("do not form a grid", plan(declare({}, {{MUSTER_TEAM_LSA, MUSTER_TEAM_WORLD}})));
  expect_failure("do not form a grid", plan(declare({{2, 1, 0}}, {{3, MUSTER_TEAM_RAIL}})));
  expect_failure("does not connect",
                 plan(declare({{2, 1, repeated}, {4, 2, repeated}}, {{3, 4}}), MUSTER_GIN_RAIL));
  expect_failure("'gin_compact'",
                 [] { Plan::make(declare({}), {0, 800'000, 8, MUSTER_GIN_FULL}); });
  expect_failure("Muster serves",
                 [] { Plan::make(declare({}), {0, 1 << 20, 8, MUSTER_GIN_NONE}); });
  EXPECT_NO_THROW(Plan::make(declare({}), {0, 100'000, 8, MUSTER_GIN_FULL}));
}

TEST(Settings, ValuesOutOfRangeAreNamed) {
  const auto parse = [](auto spoil) {
    return [spoil] {
      muster_config_t config = MUSTER_CONFIG_INITIALIZER;
      spoil(config);
      Settings::parse(&config);
    };
  };
  expect_failure("MUSTER_CONFIG_INITIALIZER", parse([](auto& c) { c = {}; }));
  expect_failure("newer headers", parse([](auto& c) { c.struct_size += 8; }));
  expect_failure("device layout 2", parse([](auto& c) { c.device_layout = 2; }));
  expect_failure("barriers is 0", parse([](auto& c) { c.barriers = 0; }));
  expect_failure("barriers is 2147483647", parse([](auto& c) { c.barriers = INT32_MAX; }));
  expect_failure("stream_barriers is -1", parse([](auto& c) { c.stream_barriers = -1; }));
  expect_failure("grid_barriers is -1", parse([](auto& c) { c.grid_barriers = -1; }));
  expect_failure("grid_barriers is 4294967297",
                 parse([](auto& c) { c.grid_barriers = (1LL << 32) + 1; }));
  expect_failure("gin is 4", parse([](auto& c) { c.gin = 4; }));
  expect_failure("gin_contexts is 0", parse([](auto& c) { c.gin_contexts = 0; }));
  expect_failure("gin_signals is -1", parse([](auto& c) { c.gin_signals = -1; }));
  expect_failure("gin_fan_out is 1", parse([](auto& c) { c.gin_fan_out = 1; }));
  expect_failure("stall_seconds is -1", parse([](auto& c) { c.stall_seconds = -1; }));
  expect_failure("teams is null", parse([](auto& c) { c.team_count = 1; }));
  expect_failure("may have 4096", parse([](auto& c) { c.hierarchy_count = SIZE_MAX; }));
  expect_failure("may have 4096", parse([](auto& c) { c.team_count = SIZE_MAX; }));
  expect_failure("hierarchies is null", parse([](auto& c) { c.hierarchy_count = 1; }));
  for (const auto field : bounded_fields) {
    for (const int value : {INT32_MIN, INT32_MAX}) {
      expect_failure("but must be from", parse([=](auto& c) { c.*field = value; }));
    }
  }
}

TEST(Plan, ReservationsDrawOnAPoolWhoseErrorNamesTheRightSize) {
  Settings settings = declare({{2, 1, repeated}});
  const Position position{1, 4, 2, MUSTER_GIN_FULL};
  const Plan bare = Plan::make(settings, position);
  EXPECT_EQ(bare.first_pool_signal, bare.signals);
  EXPECT_EQ(bare.reset_signal, bare.signals - 1);
  const detail::Signals last = bare.stream.all_signals;
  EXPECT_EQ(last.first + 2 * last.per_index(), static_cast<std::uint32_t>(bare.reset_signal));

  const auto reserve_two = [&] {
    const Plan whole = Plan::make(settings, position);
    const Plan first = Plan::reserve(settings, position, whole, 3, whole.first_pool_signal);
    EXPECT_EQ(first.teams[0].signals.first, static_cast<std::uint32_t>(whole.first_pool_signal));
    const Plan second = Plan::reserve(settings, position, whole, 5, first.signals);
    EXPECT_EQ(second.teams[0].signals.first, static_cast<std::uint32_t>(first.signals));
    EXPECT_EQ(second.teams[3].gin_barriers, 5U);
    EXPECT_EQ(second.signals, whole.signals);
  };
  // An index takes 2 + 2 + 4 + 2 signals on the teams, and 2 + 4 on the hierarchy. Each
  // reservation's grid barrier takes 2 + 4 more.
  expect_failure("Raise gin_reserved_signals to 54", reserve_two);
  settings.config.gin_reserved_signals = 139;
  expect_failure("Raise gin_reserved_signals to 140", reserve_two);
  settings.config.gin_reserved_signals = 140;
  reserve_two();
}

TEST(Plan, WithoutGinAReservationNeedsNoSetting) {
  const Settings settings = declare({});
  const Position position{1, 4, 4, MUSTER_GIN_NONE};
  const Plan whole = Plan::make(settings, position);
  const Plan plan = Plan::reserve(settings, position, whole, 1000, whole.first_pool_signal);
  EXPECT_EQ(plan.signals, 0);
  EXPECT_EQ(plan.teams[0].lsa_barriers, 1000U);
  EXPECT_EQ(plan.hierarchies[0].inner.lsa_barriers, 1000U);
}

TEST(Settings, AReservationNeedsANameAndACount) {
  expect_failure("need a name", [] { reservation_terms(nullptr, 1); });
  expect_failure("need a name", [] { reservation_terms("", 1); });
  expect_failure("barriers is 0", [] { reservation_terms("a", 0); });
  EXPECT_NE(reservation_terms("a", 1)[0].value, reservation_terms("b", 1)[0].value);
}

TEST(Settings, RanksCompareAllButTheTwoStallSettings) {
  const auto values = [](auto change) {
    Settings settings = declare({{2, 1, 0}}, {{3, 1}});
    change(settings);
    std::vector<std::int64_t> list;
    for (const Term& term : settings.terms()) list.push_back(term.value);
    return list;
  };
  const auto usual = values([](Settings&) {});
  for (const auto field : bounded_fields) {
    EXPECT_NE(values([=](Settings& s) { ++(s.config.*field); }), usual);
  }
  EXPECT_NE(values([](Settings& s) { ++s.config.nccl_version; }), usual);
  EXPECT_NE(values([](Settings& s) { ++s.config.grid_barriers; }), usual);
  EXPECT_NE(values([](Settings& s) { s.config.final_timeouts = 1; }), usual);
  EXPECT_NE(values([](Settings& s) { s.config.gin_compact = 1; }), usual);
  EXPECT_NE(values([](Settings& s) { s.config.multimem = 1; }), usual);
  EXPECT_NE(values([](Settings& s) { s.config.gin_strong_signals = 0; }), usual);
  EXPECT_NE(values([](Settings& s) { s.teams[0].first = 1; }), usual);
  EXPECT_NE(values([](Settings& s) { s.hierarchies[0] = {1, 3}; }), usual);
  EXPECT_EQ(values([](Settings& s) { s.config.gin_strong_signals = 2; }), usual);
  EXPECT_EQ(values([](Settings& s) { s.config.stall_seconds = 1; }), usual);
  EXPECT_EQ(values([](Settings& s) { s.config.print_stalls = 0; }), usual);
}

TEST(Plan, IsolatedBarriersHaveSignalsOnlyAcrossTeamsAndNoneFromThePool) {
  const Settings settings = declare({{2, 1, repeated}});
  const Plan within = Plan::isolate(settings, {1, 4, 4, MUSTER_GIN_FULL}, 17);
  EXPECT_EQ(within.signals, 0);
  EXPECT_EQ(within.teams.size(), std::size_t{detail::Attachment::built_in_teams});
  EXPECT_EQ(within.teams[MUSTER_TEAM_LSA].lsa_barriers, 17);
  EXPECT_EQ(Plan::isolate(settings, {1, 4, 2, MUSTER_GIN_NONE}, 17).signals, 0);

  const Plan across = Plan::isolate(settings, {1, 4, 2, MUSTER_GIN_FULL}, 17);
  EXPECT_EQ(across.teams[MUSTER_TEAM_RAIL].gin_barriers, 17);
  EXPECT_EQ(across.teams[MUSTER_TEAM_WORLD].gin_barriers, 0);
  EXPECT_EQ(across.reset_signal, across.signals - 1);
}

Settings compact(std::vector<muster_team_shape_t> teams = {}) {
  Settings settings = declare(std::move(teams));
  settings.config.barriers = 32;
  settings.config.gin_compact = 1;
  return settings;
}

TEST(CompactPlan, ThirtyTwoIndicesOrAnAllReducesFit512SignalsUpTo1024RanksInTeamsOfAnySize) {
  for (int lsa_size = 1; lsa_size <= 1024; ++lsa_size) {
    for (int size = lsa_size; size <= 1024; size += lsa_size) {
      const Position position{size - 1, size, lsa_size, MUSTER_GIN_FULL};
      ASSERT_LE(Plan::make(compact(), position).signals, 492) << size << " in " << lsa_size;
      ASSERT_LE(Plan::isolate(compact(), position, 17).signals, 423) << size << " in " << lsa_size;
    }
  }
}

TEST(CompactPlan, ABuiltInTeamHasOneGinIndexAndADeclaredOneOrAnIsolatedRailHasAll) {
  const Position position{3, 8, 4, MUSTER_GIN_FULL};
  const Plan plan = Plan::make(compact({{8, 1, 0}}), position);
  for (int team = 0; team < MUSTER_TEAM_DECLARED; ++team)
    EXPECT_EQ(plan.teams[team].gin_indices(), 1U);
  EXPECT_EQ(plan.teams[MUSTER_TEAM_DECLARED].gin_indices(), 32U);
  EXPECT_EQ(plan.teams[MUSTER_TEAM_LSA].lsa_barriers, 32U);
  EXPECT_EQ(plan.stream.outer.gin_indices(), 2U);
  EXPECT_EQ(Plan::isolate(compact(), position, 17).teams[MUSTER_TEAM_RAIL].gin_indices(), 17U);
}

TEST(CompactPlan, KernelsThatKnowOnlyTheDefaultLayoutFindNoGinIndex) {
  const Plan plan = Plan::make(compact({{8, 1, 0}}), {3, 8, 4, MUSTER_GIN_FULL});
  for (const detail::TeamRecord& team : plan.teams) EXPECT_EQ(team.gin_barriers, 0U);
  EXPECT_EQ(plan.hierarchies[0].outer.gin_barriers, 0U);
}

TEST(CompactPlan, ABackendWithTooFewSignalsIsToldWhatWouldFit) {
  const auto on_efa = [](const Settings& settings) {
    return [=] {
      const Position position{0, 1024, 8, MUSTER_GIN_FULL};
      require_signals_fit(settings, position, Plan::make(settings, position), 512, "EFA");
    };
  };
  expect_failure("need 156419 GIN signals", on_efa(declare({})));
  expect_failure("room for 512: turn the setting 'gin_compact' on", on_efa(declare({})));
  EXPECT_NO_THROW(on_efa(compact())());
  expect_failure("room for 512: ask for fewer barriers", on_efa(compact({{1024, 1, 0}})));
}

}  // namespace
}  // namespace muster::host
