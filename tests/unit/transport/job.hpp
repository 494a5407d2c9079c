// Runs a test's body in several processes, each with the real plugin.
#pragma once

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <set>

#include "demo/client.hpp"

namespace muster::transport::test {

using demo::At;
using demo::Client;
using demo::LoadedPlugin;
using demo::Rank;
using testing::AllOf;
using testing::HasSubstr;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool is_sanitized = true;
#else
inline constexpr bool is_sanitized = false;
#endif

/// Every rank must pass its checks and exit, but for those in `killed`.
inline void run_job(int size, const std::function<void(const Rank&)>& body,
                    const std::set<int>& killed = {}) {
  const std::vector<int> statuses =
      demo::run_processes(size, std::chrono::minutes(3), [&](const Rank& rank) {
        setenv("NCCL_SOCKET_IFNAME", "lo", 1);
        SCOPED_TRACE("rank " + std::to_string(rank.rank));
        body(rank);
        return testing::Test::HasFailure() ? 1 : 0;
      });
  for (int rank = 0; rank < size; ++rank) {
    EXPECT_EQ(statuses[rank], killed.contains(rank) ? SIGKILL : 0) << "status of rank " << rank;
  }
}

/// Tests that run once over shared memory and once over TCP.
class OnEachPath : public testing::TestWithParam<std::string> {
 public:
  static auto paths() { return testing::Values("SharedMemory", "Tcp"); }
  static std::string name(const testing::TestParamInfo<std::string>& info) { return info.param; }

 protected:
  static bool is_tcp() { return GetParam() == "Tcp"; }
  void SetUp() override { setenv("MUSTER_TRANSPORT_SHARED_MEMORY", is_tcp() ? "off" : "on", 1); }
  void TearDown() override { unsetenv("MUSTER_TRANSPORT_SHARED_MEMORY"); }
};

/// What `rank` sends. Never 0, and its period divides no chunk size.
inline std::vector<std::uint8_t> pattern(int rank, std::size_t size) {
  std::vector<std::uint8_t> bytes(size);
  for (std::size_t i = 0; i < size; ++i) bytes[i] = 1 + (i + 37 * rank) % 251;
  return bytes;
}

/// A client with three regions: this rank's pattern, zeros, and signal words.
struct Member {
  explicit Member(const Rank& its_rank, std::size_t size = 1 << 20, v14::Config config = {1, 0, 1})
      : rank(its_rank),
        sent(pattern(rank.rank, size)),
        received(size),
        client(rank, config),
        source(client.add_region(sent)),
        target(client.add_region(received)),
        signals(client.add_region(words)) {}

  /// Collective: sends everything to the next rank, and checks what comes from the previous.
  void pass_round() {
    client.wait(client.put_signal(rank.next(), {source}, {target}, sent.size(), {signals}));
    client.wait(words[0], ++rounds);
    EXPECT_TRUE(received == pattern(rank.previous(), sent.size()));
    EXPECT_FALSE(client.has_error()) << LoadedPlugin::log();
    rank.barrier();
  }

  std::uint64_t word(int index) { return std::atomic_ref(words[index]); }

  void await_error() const {
    client.poll_until([&] { return client.has_error(); });
  }

  const Rank& rank;
  std::vector<std::uint8_t> sent;
  std::vector<std::uint8_t> received;
  std::vector<std::uint64_t> words = std::vector<std::uint64_t>(8);
  std::uint64_t rounds = 0;
  Client client;
  void* source;
  void* target;
  void* signals;
};

}  // namespace muster::transport::test
