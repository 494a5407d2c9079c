// Long runs of round checks with random delays, with ranks as processes:
//
//   scripts/launch -n 4 [--lsa-team-size 2] build/bin/gpu_soak --rounds N
#include <mpi.h>

#include <CLI/CLI.hpp>
#include <cstdio>

#include "stage.hpp"
#include "support/mpi_rank.hpp"

namespace {

std::uint32_t rounds = 10'000'000;
std::uint32_t ctas = 32;

bool soak(ncclComm_t nccl) {
  using namespace muster::test;
  Rank rank{.nccl = nccl, .rendezvous = [] { MPI_Barrier(MPI_COMM_WORLD); }};
  check(ncclCommUserRank(nccl, &rank.rank));
  check(ncclCommCount(nccl, &rank.size));
  check(cudaStreamCreate(&rank.stream));
  const Kind kind = ncclTeamLsa(nccl).nRanks == rank.size ? Kind::lsa : Kind::hierarchical;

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

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app{"Checked rounds of the LSA barrier or, across LSA teams, of the hierarchical one."};
  app.add_option("--rounds", rounds, "In all, on each rank")->check(CLI::PositiveNumber);
  app.add_option("--ctas", ctas, "That share the rounds, each on its own index")
      ->check(CLI::Range(1, 1024));
  CLI11_PARSE(app, argc, argv);
  return example::run("soak", soak);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
