// Loading, setting up and tearing down.
#include <dlfcn.h>
#include <malloc.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "job.hpp"

namespace muster::transport::test {
namespace {

class Life : public OnEachPath {};
INSTANTIATE_TEST_SUITE_P(, Life, OnEachPath::paths(), OnEachPath::name);

TEST_P(Life, ClosingDeliversWhatIsOnItsWayAndIsNoError) {
  run_job(2, [](const Rank& rank) {
    std::optional<Member> member(std::in_place, rank, 4 << 20);
    if (rank.rank == 0) {
      member->client.put_signal(1, {member->source}, {member->target}, 4 << 20, {member->signals});
      member.reset();
    }
    rank.barrier();
    if (rank.rank == 0) return;
    EXPECT_EQ(member->word(0), 1U);
    EXPECT_TRUE(member->received == pattern(0, 4 << 20));

    const Client& client = member->client;
    client.wait(client.put_signal(0, {member->source}, {member->target}, 8, {member->signals}));
    const auto later = std::chrono::steady_clock::now() + std::chrono::milliseconds(400);
    client.poll_until([&] { return std::chrono::steady_clock::now() > later; });
    EXPECT_FALSE(client.has_error());
    EXPECT_EQ(LoadedPlugin::log(), "");

    client.wait(client.get(0, {member->source}, {member->target}, 8));
    EXPECT_TRUE(client.has_error()) << "a get from it cannot have brought anything";
  });
}

TEST_P(Life, RanksMayTearDownInAnyOrder) {
  run_job(4, [](const Rank& rank) {
    Member member(rank);
    member.pass_round();
    Client& client = member.client;
    client.signal(rank.next(), {member.signals});  // nobody waits for it
    const auto destroy_context = [&] {
      demo::check(client.plugin->destroy_context(std::exchange(client.context, nullptr)));
    };
    const auto deregister = [&] {
      for (void* region : {member.target, member.signals, member.source}) {
        demo::check(client.plugin->deregister_region(client.communicator, region));
      }
    };
    if (rank.rank == 0) destroy_context();
    if (rank.rank <= 2) deregister();
    if (rank.rank == 1) destroy_context();
    client.context = nullptr;
    demo::check(client.plugin->close_communicator(std::exchange(client.communicator, nullptr)));
    EXPECT_EQ(LoadedPlugin::log(), "");
  });
}

TEST_P(Life, DeregisteringWaitsUntilTheMemoryIsFree) {
  run_job(2, [](const Rank& rank) {
    Member member(rank, 8 << 20);
    const Client& client = member.client;
    client.put_signal(rank.next(), {member.source}, {member.target}, 8 << 20, {member.signals});
    demo::check(client.plugin->deregister_region(client.communicator, member.source));
    std::ranges::fill(member.sent, 0);
    client.wait(member.words[0], 1);
    EXPECT_TRUE(member.received == pattern(rank.next(), 8 << 20));
    rank.barrier();
  });
}

TEST_P(Life, AProcessMayExitInMidTrafficWithoutClosing) {
  if (is_sanitized) GTEST_SKIP() << "UCX races with its own thread as it unloads";
  run_job(2, [](const Rank& rank) {
    static auto& member = *new Member(rank);
    std::thread([] { member.client.poll_until([] { return false; }); }).detach();  // as NCCL's
    for (int i = 0; i < 100; ++i) {
      member.client.put(rank.next(), {member.source}, {member.target}, member.sent.size());
    }
    member.client.wait(member.client.get(rank.rank, {member.source}, {member.signals}, 8));
    EXPECT_NE(member.word(0), 0U);
  });
}

std::vector<void (*)(int)> signal_handlers() {
  std::vector<void (*)(int)> handlers;
  for (int number = 1; number < SIGRTMAX; ++number) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

TEST(Loading, LeavesHandlersAndEnvironmentAloneAndCanBeRepeated) {
  run_job(2, [](const Rank& rank) {
    const auto handlers = signal_handlers();
    for (int load = 0; load < 3; ++load) {
      Member member(rank);
      member.pass_round();
      EXPECT_EQ(signal_handlers(), handlers);
      EXPECT_EQ(std::getenv("UCX_HANDLE_ERRORS"), nullptr);
      EXPECT_EQ(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), nullptr);
    }
  });
}

struct Footprint {
  static long entries(const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
  }
  static long shared_mappings() {
    std::ifstream maps("/proc/self/maps");
    long count = 0;
    for (std::string line; std::getline(maps, line);) count += line.find("rw-s") != line.npos;
    return count;
  }

  /// malloc counts its per-thread cache as in use, so that is filled to the brim first.
  static long heap_in_use() {
    for (std::size_t size = 8; size <= 1032; size += 16) {
      const std::vector<std::vector<char>> blocks(16, std::vector<char>(size));
    }
    const struct mallinfo2 info = mallinfo2();
    return static_cast<long>(info.uordblks + info.hblkhd);
  }

  long descriptors = entries("/proc/self/fd");
  long threads = entries("/proc/self/task");
  long mappings = shared_mappings();
  long heap = heap_in_use();
};

TEST(Cycles, NothingGrowsOverAThousandCommunicators) {
  run_job(2, [](const Rank& rank) {
    setenv("UCX_MM_RX_BUFS_GROW", "16", 1);  // most of a cycle's time goes into these
    const auto cycle = [&](int count) {
      for (int i = 0; i < count; ++i) Member(rank, 16 << 10).pass_round();
    };
    cycle(20);
    const Footprint before;
    cycle(is_sanitized ? 30 : 1000);  // a sanitizer finds a leak sooner
    const Footprint after;
    EXPECT_EQ(after.descriptors, before.descriptors);
    EXPECT_LE(after.threads, before.threads + 1) << "a joined thread can linger for a moment";
    EXPECT_EQ(after.mappings, before.mappings);
    EXPECT_LT(after.heap - before.heap, 32 * 1000) << "the smallest block in each cycle";
  });
}

}  // namespace
}  // namespace muster::transport::test
