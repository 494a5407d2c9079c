// Long runs of round checks with random delays, with ranks as processes:
//
//   scripts/launch -n 4 [--lsa-team-size 2] build/bin/gpu_soak --rounds N
//   scripts/launch -n 4 build/bin/gpu_soak --primitive grid,flags --seconds S
#include <mpi.h>

#include <CLI/CLI.hpp>
#include <chrono>
#include <cstdio>
#include <optional>
#include <string>
#include <vector>

#include "primitives/rig.hpp"
#include "stage.hpp"
#include "support/mpi_rank.hpp"

namespace {

using namespace muster::test;

std::vector<std::string> chosen{"barrier"};
std::uint32_t rounds = 10'000'000;
std::uint32_t ctas = 32;
double seconds = 3;

bool soak_barrier(const Rank& rank) {
  const Kind kind = ncclTeamLsa(rank.nccl).nRanks == rank.size ? Kind::lsa : Kind::hierarchical;

  Stage stage(rank, {kind, Interface::templates}, {.barriers = static_cast<int>(ctas)});
  stage.resize(static_cast<int>(ctas), 64);
  stage.grid = ctas;
  stage.script.rounds = (rounds + ctas - 1) / ctas;
  stage.script.jitter_seed = 0x50AC;
  stage.script.check_neighbour = kind == Kind::hierarchical;
  const Tally tally = stage.run();
  std::printf("rank %d: %u rounds checked on %u CTAs, %u mismatches, status %u\n", rank.rank,
              tally.checks, ctas, tally.mismatches, tally.most_status);
  return tally.checks >= rounds && tally.mismatches == 0 && tally.most_status == 0;
}

/// Returns how many launches make a batch of some tens of milliseconds.
int choose(const std::string& name, primitives::Rig& rig) {
  Plan& plan = rig.plan;
  const bool one_team = plan.lsa_size == plan.size;
  rig.spread({ctas});
  plan.words = 64;
  plan.late_ns = 0;
  plan.jitter = 0x50AC;
  plan.rounds = one_team ? 2001 : 51;
  if (name == "helper") {
    plan.primitive = one_team ? primitive_lsa : primitive_grid;
    plan.coop = coop_helper;
  } else if (name == "cluster") {
    plan.primitive = one_team ? primitive_lsa : primitive_barrier;
    plan.coop = coop_cluster;
    plan.cluster = 2;
    rig.block = 32;
  } else if (name == "packets") {
    plan.primitive = primitive_packets;
    plan.words = 4;
    rig.block = 32;
    plan.count = ctas * rig.block;
  } else if (name == "flags") {
    plan.primitive = primitive_flags;
    plan.count = ctas * plan.lsa_size;
    plan.rounds = 1;
    return 501;
  }
  return 1;
}

bool soak_primitive(const std::string& name, const Rank& rank, const primitives::Home& home) {
  if (name == "cluster" && !primitives::has_sm90()) {
    std::printf("rank %d: cluster: skipped, as it needs sm_90\n", rank.rank);
    return true;
  }
  primitives::Rig rig(rank, home);
  const int launches = choose(name, rig);
  const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  unsigned long long checks = 0;
  Score score{};
  bool right = true;
  for (int batch = 0, goes_on = 1; goes_on != 0; ++batch) {
    rig.plan.split = rig.plan.cue = batch % 2;
    rig.plan.each = batch / 2 % 2;
    rig.plan.raise = batch % 3;
    rig.renew();
    std::uint32_t expected = 0;
    for (int launch = 0; launch < launches; ++launch) expected += rig.advance();
    score = rig.take();
    checks += score.checks;
    right = score.checks == expected && score.wrong == 0 && score.most_status == 0;
    goes_on = right && std::chrono::steady_clock::now() < end ? 1 : 0;
    MPI_Allreduce(MPI_IN_PLACE, &goes_on, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
  }
  std::printf("rank %d: %s: %llu rounds checked on %u CTAs, %u mismatches, status %u\n", rank.rank,
              name.c_str(), checks, ctas, score.wrong, score.most_status);
  return right;
}

bool soak(ncclComm_t nccl) {
  Rank rank{.nccl = nccl, .rendezvous = [] { MPI_Barrier(MPI_COMM_WORLD); }};
  check(ncclCommUserRank(nccl, &rank.rank));
  check(ncclCommCount(nccl, &rank.size));
  check(cudaStreamCreate(&rank.stream));
  std::optional<primitives::Home> home;
  bool right = true;
  for (const std::string& name : chosen) {
    if (name == "barrier") {
      right = soak_barrier(rank) && right;
    } else {
      if (!home) home.emplace(rank, muster::Config{.barriers = static_cast<int>(ctas)});
      right = soak_primitive(name, rank, *home) && right;
    }
  }
  return right;
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app{"Checked rounds with random delays."};
  app.add_option("--primitive", chosen,
                 "One or more. 'barrier' is the LSA barrier or, across teams, the hierarchical one")
      ->delimiter(',')
      ->check(CLI::IsMember({"barrier", "grid", "helper", "cluster", "flags", "packets"}));
  app.add_option("--rounds", rounds, "Of 'barrier' in all, on each rank")
      ->check(CLI::PositiveNumber);
  app.add_option("--seconds", seconds, "For each of the others")->check(CLI::Range(0.0, 1e6));
  app.add_option("--ctas", ctas, "Or clusters, that share the rounds")->check(CLI::Range(1, 1024));
  CLI11_PARSE(app, argc, argv);
  return example::run("soak", soak);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
