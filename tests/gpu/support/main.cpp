// The main of every GPU test: prepares NCCL for many ranks on one GPU, or reports "skipped".
#include <sys/wait.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "support/ranks.hpp"

namespace {

constexpr int skipped = 77;

void set_default(const char* name, const std::string& value) { setenv(name, value.c_str(), 0); }

/// Asks in a child, because a process that has started CUDA cannot fork ranks.
bool has_gpu() {
  const pid_t child = fork();
  int devices = 0;
  if (child == 0) std::_Exit(cudaGetDeviceCount(&devices) == cudaSuccess && devices > 0 ? 0 : 1);
  int status = 1;
  if (child < 0 || waitpid(child, &status, 0) < 0)
    throw std::runtime_error("cannot start a process");
  return status == 0;
}

}  // namespace

int main(int argc, char** argv) try {
  testing::InitGoogleTest(&argc, argv);
  std::string team_size = "all";
  int deadline = 120;
  CLI::App app{"Tests on real NCCL ranks. GoogleTest's flags apply too."};
  app.add_option("--lsa-team-size", team_size, "Ranks in an LSA team; loads the transport plugin")
      ->check(CLI::PositiveNumber | CLI::IsMember({"all"}));
  app.add_option("--deadline", deadline, "Seconds after which a test counts as hung")
      ->envname("MUSTER_TEST_DEADLINE");
  CLI11_PARSE(app, argc, argv);

  set_default("NCCL_MULTI_RANK_GPU_ENABLE", "1");
  set_default("NCCL_MAX_CTAS", "4");
  set_default("NCCL_SOCKET_IFNAME", "lo");
  set_default("CUDA_DEVICE_MAX_CONNECTIONS", "32");
  if (team_size != "all") {
    const auto root = std::filesystem::canonical("/proc/self/exe").parent_path().parent_path();
    set_default("NCCL_RMA_PLUGIN", root / "lib/libnccl-rma-muster.so");
    setenv("NCCL_LSA_TEAM_SIZE", team_size.c_str(), 1);
  }

  if (!has_gpu()) {
    std::puts("skipped: no GPU");
    return skipped;
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  muster::test::configure_ranks(team_size == "all" ? 0 : std::stoi(team_size), deadline);
  const int result = RUN_ALL_TESTS();
  muster::test::release_ranks();
  return result;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
