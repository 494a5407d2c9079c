// Jobs of a thousand ranks and more, on the host library's own Plan.
#include <gmock/gmock.h>

#include <cstdlib>
#include <memory>
#include <set>
#include <vector>

#include "muster/detail/session.hpp"
#include "plan.hpp"
#include "roll_call.hpp"
#include "seam/coop.hpp"
#include "seam/network.hpp"

namespace muster::seam {
namespace {

using detail::GinStep;
using detail::GinView;
using host::Plan;

host::Settings compact_settings() {
  host::Settings settings = host::Settings::parse(nullptr);
  settings.config.barriers = 32;
  settings.config.gin_compact = 1;
  return settings;
}

/// The last index of Barrier in the compact layout. One thread plays every rank in turn.
class Job {
 public:
  static constexpr int efa_signals = 512;

  Job(int ranks, int lsa_size)
      : ranks_(ranks),
        fabric_(ranks, true, lsa_size),
        signals_(ranks, {std::vector<Signal>(efa_signals, {almost_wrapped, {almost_wrapped, 0}})}) {
    const host::Settings settings = compact_settings();
    const std::int64_t bytes = Plan::make(settings, {0, ranks, lsa_size, MUSTER_GIN_FULL}).bytes;
    memory_.reset(static_cast<char*>(std::calloc(ranks, bytes)));  // little of it is ever touched
    for (int rank = 0; rank < ranks; ++rank) {
      const int lsa_rank = rank % lsa_size;
      const Plan plan = Plan::make(settings, {rank, ranks, lsa_size, MUSTER_GIN_FULL},
                                   {.first_peer = memory_.get() + (rank - lsa_rank) * bytes,
                                    .peer_stride = bytes,
                                    .lsa_rank = lsa_rank});
      const detail::Commons commons{{.rank = rank, .gin_contexts = 1}};
      const detail::Site site = commons.site(detail::WaitKind::hierarchical, 0, plan.barriers - 1);
      views_.push_back(hierarchical_view(commons, plan.hierarchies[0], site, GinContext::all));
    }
  }

  void arrive(int rank, Fence fence) {
    ASSERT_TRUE(open(rank).arrive(Order::acq_rel, fence));
    waiting_.insert(rank);
  }

  /// Retries every wait until nothing moves any more, and returns whom each still lacks.
  std::vector<muster_stall_t> settle() {
    std::vector<muster_stall_t> stalls;
    for (int quiet_passes = 0; quiet_passes < 2;) {
      quiet_passes = fabric_.idle() ? quiet_passes + 1 : 0;
      while (!fabric_.idle()) fabric_.step();
      stalls.clear();
      std::erase_if(waiting_, [&](int rank) {
        const Status status = open(rank).wait(Order::acq_rel, Timeout::nanoseconds(0));
        if (!status) stalls.push_back({.rank = rank, .late_rank = status.late_rank()});
        return static_cast<bool>(status);
      });
      if (!fabric_.idle()) quiet_passes = 0;
    }
    return stalls;
  }

  const Fabric& fabric() const { return fabric_; }

 private:
  static constexpr std::uint32_t almost_wrapped = 0U - 1;
  using Protocol = detail::HierarchicalProtocol<Cpu, Network>;

  detail::Session<Coop, Protocol> open(int rank) {
    return {Coop(), Protocol(Network(fabric_, signals_, {ranks_, rank, 0, 1}, true), views_[rank])};
  }

  int ranks_;
  Fabric fabric_;
  SignalTable signals_;
  std::unique_ptr<char, decltype(&std::free)> memory_{nullptr, std::free};
  std::vector<detail::HierarchicalView> views_;
  std::set<int> waiting_;
};

struct Case {
  int ranks;
  int lsa_size;
  Fence fence;
  int sent;  ///< by each rank in a round
};

TEST(LargeJobs, NobodyLeavesWithoutTheLateRanksWhomTheChainsOfTimeoutsName) {
  for (const auto& [ranks, lsa_size, fence, sent] : {Case{1024, 1, Fence::none, 10},
                                                     {1024, 8, Fence::none, 7},
                                                     {1008, 72, Fence::none, 4},
                                                     {1024, 8, Fence::rail_put, 7 + 128},
                                                     {1024, 8, Fence::put, 10 + 1024}}) {
    SCOPED_TRACE(testing::Message() << ranks << " ranks in teams of " << lsa_size);
    Job job(ranks, lsa_size);
    const std::set late{0, 517, ranks - 2};
    for (int rank = 0; rank < ranks; ++rank) {
      if (!late.contains(rank)) job.arrive(rank, fence);
    }
    const std::vector<muster_stall_t> stalls = job.settle();
    EXPECT_EQ(stalls.size(), ranks - late.size());
    EXPECT_THAT(stalls, testing::Each(testing::Field(&muster_stall_t::late_rank, testing::Ge(0))));
    EXPECT_THAT(host::find_absent(stalls), testing::ElementsAreArray(late));

    for (const int rank : late) job.arrive(rank, fence);
    EXPECT_EQ(job.settle().size(), 0U);
    for (int rank = 0; rank < ranks; ++rank) ASSERT_EQ(job.fabric().signals_from(rank), sent);
  }
}

/// What a layout costs each rank, with one context and full connections.
struct Costs {
  int signals;
  int kibibytes;
  int steps;  ///< over the network, in a Barrier's round with no Put fence
  int sent;
  int put_steps;  ///< and with the default fence
  int put_sent;

  bool operator==(const Costs&) const = default;
  friend std::ostream& operator<<(std::ostream& out, const Costs& costs) {
    return out << costs.signals << ", " << costs.kibibytes << ", " << costs.steps << ", "
               << costs.sent << ", " << costs.put_steps << ", " << costs.put_sent;
  }
};

Costs costs_of(const host::Settings& settings, int ranks, int lsa_size) {
  const Plan plan = Plan::make(settings, {0, ranks, lsa_size, MUSTER_GIN_FULL});
  const detail::Commons commons{{.gin_contexts = 1, .gin_fan_out = settings.config.gin_fan_out}};
  const auto view = hierarchical_view(commons, plan.hierarchies[0], {}, GinContext::all);
  const auto follow = [](const GinView& team, bool puts, int& steps, int& sent) {
    for (bool last = false; !last; ++steps) {
      const GinStep step = team.step(puts, steps);
      if (!step.awaits_counter()) sent += step.peers();
      last = step.last();
    }
  };
  Costs costs{plan.signals, static_cast<int>(plan.bytes / 1024)};
  follow(view.outer, false, costs.steps, costs.sent);
  follow(view.senders, true, costs.put_steps, costs.put_sent);
  return costs;
}

TEST(LargeJobs, BothLayoutsCostWhatTheManualSays) {
  struct Row {
    int ranks;
    int lsa_size;
    Costs usual;    ///< of 64 indices
    Costs compact;  ///< of 32
  };
  const std::vector<Row> table{
      {16, 8, {2871, 2259, 1, 1, 1, 16}, {225, 2116, 1, 1, 6, 20}},
      {64, 8, {11'097, 2379, 1, 7, 1, 64}, {299, 2126, 3, 3, 8, 70}},
      {1024, 1, {206'180, 8394, 3, 33, 1, 1024}, {447, 3270, 10, 10, 12, 1034}},
      {1024, 8, {156'419, 4750, 2, 22, 1, 1024}, {447, 2271, 7, 7, 12, 1034}},
      {1008, 72, {141'819, 4741, 1, 13, 1, 1008}, {483, 2327, 4, 4, 13, 1019}},
      {10'000, 8, {1'481'725, 27'304, 3, 34, 1, 10'000}, {595, 3816, 11, 11, 16, 10'014}},
      {100'000, 8, {14'748'205, 253'350, 4, 48, 1, 100'000}, {706, 19'282, 14, 14, 19, 100'017}},
  };
  for (const auto& [ranks, lsa_size, usual, compact] : table) {
    EXPECT_EQ(costs_of(host::Settings::parse(nullptr), ranks, lsa_size), usual) << ranks;
    EXPECT_EQ(costs_of(compact_settings(), ranks, lsa_size), compact) << ranks;
  }
}

}  // namespace
}  // namespace muster::seam
