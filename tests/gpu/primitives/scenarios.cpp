#include "scenarios.hpp"

#include <chrono>
#include <map>
#include <optional>

#include "support/graph.hpp"

namespace muster::test::primitives {
namespace {

constexpr std::chrono::seconds limit(40);

std::map<int, std::vector<std::optional<Home>>> homes;

class Eviction : public testing::Environment {
  void TearDown() override {
    for (auto& job : homes)
      run_ranks(job.first, [&](const Rank& rank) { job.second[rank.rank].reset(); });
    homes.clear();
  }
};

[[maybe_unused]] const auto* const eviction = testing::AddGlobalTestEnvironment(new Eviction);

void run_with(int size, Interface interface, const Body& body) {
  auto& members = homes.try_emplace(size, size).first->second;
  run_ranks(size, limit, [&](const Rank& rank) {
    SCOPED_TRACE(interface == Interface::templates ? "the templates" : "the bitcode");
    std::optional<Home>& home = members[rank.rank];
    if (!home) {
      home.emplace(
          rank,
          Config{.barriers = 4, .gin_contexts = 2, .print_stalls = false, .grid_barriers = 2});
    }
    Rig rig(rank, *home, interface);
    body(rig);
    rig.finish();
  });
}

/// Puts a rig's plan back when it goes.
class Interlude {
 public:
  explicit Interlude(Rig& rig) : plan_(rig.plan), saved_(rig.plan) {}
  ~Interlude() {
    saved_.first_round = plan_.first_round;
    plan_ = saved_;
  }
  Interlude(const Interlude&) = delete;
  Interlude& operator=(const Interlude&) = delete;

 private:
  Plan& plan_;
  Plan saved_;
};

bool spans_teams(const Plan& plan) {
  return plan.primitive == primitive_grid || plan.primitive == primitive_barrier;
}

}  // namespace

void run_templates(int size, const Body& body) { run_with(size, Interface::templates, body); }

void run_rigs(int size, const Body& body) {
  run_templates(size, body);
  run_with(size, Interface::bitcode, body);
}

void run_apart(const Config& config, const Body& body) {
  run_ranks(4, limit, [&](const Rank& rank) {
    const Home home(rank, config);
    Rig rig(rank, home);
    body(rig);
    rig.finish();
  });
}

std::vector<int> job_sizes(const std::vector<int>& in_one_team) {
  return lsa_team_size() == 0 ? in_one_team : std::vector{4};
}

void expect_right(const Rig& rig, std::uint32_t checks) {
  const Score score = rig.take();
  EXPECT_EQ(score.most_status, 0U) << rig.comm.status().message;
  EXPECT_EQ(score.wrong, 0U);
  EXPECT_EQ(score.checks, checks);
}

void expect_status(const Rig& rig, Status status) {
  const Score score = rig.take();
  EXPECT_EQ(score.threads, rig.threads());
  for (const std::uint32_t bits : {score.least_status, score.most_status}) {
    EXPECT_EQ(Status::from_bits(bits).code(), status.code()) << rig.comm.status().message;
    EXPECT_EQ(Status::from_bits(bits).late_rank(), status.late_rank());
  }
}

void expect_refused(const Rig& rig, Refusal cause, const std::string& text) {
  SCOPED_TRACE(text);
  rig.start();
  expect_status(rig, StatusCode::bad_argument);
  const StatusReport report = rig.comm.clear_status();
  EXPECT_EQ(report.cause, cause) << report.message;
  EXPECT_THAT(report.message, testing::HasSubstr(text));
}

void expect_pass(Rig& rig) {
  rig.comm.clear_status();
  rig.renew();
  expect_right(rig, rig.advance());
  EXPECT_TRUE(rig.comm.status()) << rig.comm.status().message;
  rig.finish();
}

void expect_replays(Rig& rig, const std::function<std::uint32_t()>& enqueue) {
  std::uint32_t checks = 0;
  const Graph graph(rig, [&] { checks = enqueue(); });
  for (int replay = 0; replay < 4; ++replay) {
    SCOPED_TRACE("replay " + std::to_string(replay));
    rig.renew();
    graph.launch();
    expect_right(rig, checks);
  }
}

int expect_timeout(Rig& rig) {
  const Interlude interlude(rig);
  Plan& plan = rig.plan;
  const int absent = spans_teams(plan) ? 2 : rig.rank - rig.comm.lsa_rank() + plan.lsa_size / 2;
  plan.rounds = 1;
  plan.timeout_ns = 60'000'000;  // long enough for all the others to have launched
  rig.renew();
  if (rig.rank != absent) {
    rig.start();
    expect_status(rig, {StatusCode::timed_out, absent});
    EXPECT_EQ(rig.comm.status().late_rank, absent) << rig.comm.status().message;
  }
  rig.finish();
  return absent;
}

void expect_timeout_and_resumption(Rig& rig) {
  const Interlude interlude(rig);
  if (expect_timeout(rig) != rig.rank) rig.plan.steps = step_wait;
  rig.plan.rounds = 1;
  expect_right(rig, rig.advance());
  rig.finish();
}

void expect_retries(Rig& rig) {
  const Interlude interlude(rig);
  rig.reset();  // in the first round, rank 1 is the late one
  Plan& plan = rig.plan;
  plan.rounds = 1;
  plan.late_ns = 50'000'000;
  plan.timeout_ns = 1'000'000;
  plan.retries = 3000;
  const std::uint32_t checks = rig.advance();
  const std::uint32_t retries = rig.read(plan.score, 1).front().retries;
  EXPECT_TRUE(rig.rank != 0 || retries > 0);
  expect_right(rig, checks);
  rig.finish();
}

void expect_kernel_boundary(Rig& rig) {
  const Interlude interlude(rig);
  Plan& plan = rig.plan;
  plan.rounds = 1;
  plan.order = static_cast<std::uint32_t>(Order::kernel_boundary);
  for (int round = 0; round < 2 * rig.size; ++round) {
    rig.renew();
    plan.steps = step_produce;
    rig.start();
    plan.steps = step_arrive | step_wait;
    expect_right(rig, rig.advance());
  }
  rig.finish();
}

}  // namespace muster::test::primitives
