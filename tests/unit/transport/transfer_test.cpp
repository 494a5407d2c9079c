// Data and signals between real processes.
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <future>
#include <thread>

#include "base/error.hpp"
#include "job.hpp"

namespace muster::transport::test {
namespace {

class Transfer : public OnEachPath {};
INSTANTIATE_TEST_SUITE_P(, Transfer, OnEachPath::paths(), OnEachPath::name);

/// `copy` moves bytes from offset + 3 of some rank's source to `offset` of this rank's target.
void expect_exact_copies(Member& member, int sender,
                         const std::function<void(std::size_t offset, std::size_t size)>& copy) {
  const std::vector<std::uint8_t> original = pattern(sender, member.sent.size());
  for (const std::size_t size :
       {0, 1, 7, 8, 100, 8192, 8193, 1 << 19, (1 << 19) + 1, 1 << 20, (3 << 20) + 5}) {
    for (const std::size_t offset : {0, 61}) {
      std::vector<std::uint8_t> expected(offset + size + 64);
      std::ranges::copy(expected, member.received.begin());
      member.rank.barrier();
      copy(offset, size);
      std::copy_n(&original[offset + 3], size, &expected[offset]);
      EXPECT_TRUE(std::equal(expected.begin(), expected.end(), member.received.begin()))
          << size << " bytes at " << offset;
    }
  }
  EXPECT_FALSE(member.client.has_error());
  member.rank.barrier();
}

TEST_P(Transfer, PutsAndGetsAreExactAtEverySizeAndAlignmentAlsoWithOneself) {
  run_job(2, [](const Rank& rank) {
    Member member(rank, 4 << 20);
    const Client& client = member.client;
    for (const int peer : {rank.next(), rank.rank}) {
      expect_exact_copies(member, peer, [&](std::size_t offset, std::size_t size) {
        client.wait(client.put_signal(peer, {member.source, offset + 3}, {member.target, offset},
                                      size, {member.signals}));
        client.wait(member.words[0], ++member.rounds);
      });
      expect_exact_copies(member, peer, [&](std::size_t offset, std::size_t size) {
        client.wait(client.get(peer, {member.source, offset + 3}, {member.target, offset}, size));
      });
    }
  });
}

TEST_P(Transfer, UcxTakesThePathThatWasAskedForAndLogsThroughNccl) {
  run_job(2, [](const Rank& rank) {
    setenv("UCX_LOG_LEVEL", "info", 1);
    Member(rank).pass_round();
    EXPECT_THAT(
        LoadedPlugin::log(v14::log_info),
        testing::ContainsRegex(is_tcp() ? "UCX: .* am\\(tcp/lo" : "UCX: .* am\\([a-z]+/memory"));
    EXPECT_EQ(LoadedPlugin::log(), "");
  });
}

TEST_P(Transfer, ManySendersAddToOneWordThatIsResetBetweenRounds) {
  run_job(4, [](const Rank& rank) {
    Member member(rank, 8, {4, 0, 1});
    constexpr std::uint64_t amount = 0x1'0000'0002;
    constexpr int count = 100;
    for (int round = 0; round < 3; ++round) {
      for (int i = 0; i < count; ++i) {
        member.client.signal(0, {member.signals, 8}, 1, i % 4);
        member.client.signal(0, {member.signals, 8}, amount, i % 4);
      }
      member.client.wait(member.client.flush(0));
      rank.barrier();
      EXPECT_EQ(std::atomic_ref(member.words[1]).exchange(0),
                rank.rank == 0 ? (amount + 1) * count * rank.size : 0);
      rank.barrier();
    }
  });
}

TEST_P(Transfer, AWeakSignalCoversItsPutWithinARankStride) {
  run_job(4, [](const Rank& rank) {
    Member member(rank, 1 << 20, {2, 0, 2});
    const int peer = (rank.rank + 2) % 4;
    void* request = nullptr;
    demo::check(member.client.plugin->put_signal(member.client.context, 1, 0, member.source,
                                                 1 << 20, 0, member.target, peer, 0, member.signals,
                                                 9, v14::signal_increment, false, &request));
    member.client.wait(member.words[0], 1);
    EXPECT_EQ(member.word(0), 1U);
    EXPECT_TRUE(member.received == pattern(peer, 1 << 20));
    rank.barrier();
  });
}

TEST_P(Transfer, RanksThatFloodEachOtherLoseNothing) {
  run_job(2, [](const Rank& rank) {
    Member member(rank, 16 << 20);
    constexpr std::size_t count = 1024;
    constexpr std::size_t stride = 16 << 10;
    std::vector<std::uint8_t> expected = pattern(rank.next(), member.sent.size());
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t size = i % 2 == 0 ? stride : i;
      member.client.put_signal(rank.next(), {member.source, i * stride},
                               {member.target, i * stride}, size, {member.signals});
      std::fill_n(expected.begin() + i * stride + size, stride - size, 0);
    }
    member.client.wait(member.words[0], count);
    EXPECT_TRUE(member.received == expected);
    rank.barrier();
  });
}

TEST_P(Transfer, ARankThatNeverPollsStillServesAndTestingAloneMakesProgress) {
  run_job(2, [](const Rank& rank) {
    Member member(rank);
    if (rank.rank == 0) {
      void* request = member.client.get(1, {member.source}, {member.target}, member.sent.size());
      while (!member.client.test(request)) std::this_thread::yield();
      EXPECT_TRUE(member.received == pattern(1, member.sent.size()));
    }
    rank.barrier();
  });
}

TEST_P(Transfer, SeveralCommunicatorsWorkAtOnceEachWithItsOwnPollingThread) {
  run_job(2, [](const Rank& rank) {
    std::array<Member, 3> members{Member(rank), Member(rank), Member(rank)};
    std::atomic<bool> is_over = false;
    std::vector<std::jthread> pollers;
    pollers.reserve(members.size());
    for (Member& member : members) {
      pollers.emplace_back([&] { member.client.poll_until([&] { return is_over.load(); }); });
    }
    for (Member& member : members) {
      void* more = member.client.add_region(member.words);
      member.pass_round();
      EXPECT_EQ(member.client.plugin->deregister_region(member.client.communicator, more),
                ncclSuccess);
    }
    is_over = true;
  });
}

TEST_P(Transfer, RanksMayBeThreads) {
  run_job(1, [](const Rank&) {
    demo::Board board;
    std::array<std::future<void>, 3> threads;
    for (int rank = 0; rank < 3; ++rank) {
      threads[rank] = std::async(std::launch::async, [&, rank] {
        const Rank thread{rank, 3, board};
        Member(thread).pass_round();
      });
    }
    for (auto& thread : threads) thread.get();
  });
}

/// 4 GiB of addresses over the same few pages, and then a tail with pages of its own.
class Ring {
 public:
  static constexpr std::size_t lap = 8 << 20;
  static constexpr std::size_t body = std::size_t{4} << 30;
  static constexpr std::size_t tail = 4099;

  Ring()
      : base_(static_cast<std::byte*>(mmap(nullptr, body + lap, PROT_READ | PROT_WRITE,
                                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
    const int pages = memfd_create("ring", 0);
    EXPECT_EQ(ftruncate(pages, lap), 0);
    for (std::size_t offset = 0; offset < body; offset += lap) {
      EXPECT_NE(mmap(base_ + offset, lap, PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_FIXED | MAP_POPULATE, pages, 0),
                MAP_FAILED);
    }
    close(pages);
  }

  std::span<std::byte> bytes() const { return {base_, body + tail}; }
  std::uint8_t* at(std::size_t offset) const {
    return reinterpret_cast<std::uint8_t*>(base_ + offset);
  }

 private:
  std::byte* base_;  // lasts as long as the process
};

TEST(LargeTransfer, APutBeyondFourGibibytesReachesItsEnd) {
  if (is_sanitized) GTEST_SKIP() << "the shadow of 4 GiB takes minutes";
  run_job(2, [](const Rank& rank) {
    const Ring ring;
    const std::vector<std::uint8_t> lap = pattern(0, Ring::lap);
    const std::vector<std::uint8_t> tail = pattern(1, Ring::tail);
    if (rank.rank == 0) {
      std::ranges::copy(lap, ring.at(0));
      std::ranges::copy(tail, ring.at(Ring::body));
    }
    Member member(rank, 8);
    const At all{member.client.add_region(ring.bytes())};
    if (rank.rank == 0) {
      member.client.wait(
          member.client.put_signal(1, all, all, ring.bytes().size(), {member.signals}));
    } else {
      member.client.wait(member.words[0], 1);
      EXPECT_TRUE(std::equal(lap.begin(), lap.end(), ring.at(0)));
      EXPECT_TRUE(std::equal(tail.begin(), tail.end(), ring.at(Ring::body)));
      EXPECT_EQ(*ring.at(Ring::body + Ring::tail), 0);
    }
  });
}

bool shell(const std::string& command) {
  // NOLINTNEXTLINE(bugprone-command-processor): the commands are this file's own
  return std::system(("PATH=$PATH:/usr/sbin:/sbin; " + command).c_str()) == 0;
}

/// A user namespace lets anyone make network namespaces.
bool become_root() {
  const uid_t user = geteuid();
  if (user == 0) return true;
  return unshare(CLONE_NEWUSER) == 0 && std::ofstream("/proc/self/uid_map")
                                            << "0 " << user << " 1" << std::flush;
}

/// UCX looks for interfaces in /sys, which must therefore be the new namespace's.
bool enter_own_network() {
  return unshare(CLONE_NEWNET | CLONE_NEWNS) == 0 &&
         mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
         mount("sysfs", "/sys", "sysfs", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr) ==
             0;
}

void pass_round_between_namespaces(const Rank& rank) {
  ASSERT_TRUE(enter_own_network());
  rank.barrier();
  if (rank.rank == 0) {
    ASSERT_TRUE(shell(
        concat("ip link add wire0 type veth peer name wire1 netns ", rank.board.processes[1])));
  }
  rank.barrier();
  const std::string wire = concat("wire", rank.rank);
  ASSERT_TRUE(shell(concat("ip link set lo up && ip address add 192.0.2.", rank.rank + 1,
                           "/24 dev ", wire, " && ip link set ", wire, " up")));
  ASSERT_TRUE(
      shell(concat("until ip link show ", wire, " | grep -q 'state UP'; do sleep 0.05; done")));
  unsetenv("NCCL_SOCKET_IFNAME");
  setenv("MUSTER_TRANSPORT_SHARED_MEMORY", "off", 1);
  Member(rank).pass_round();

  std::size_t sent = 0;
  std::ifstream("/sys/class/net/" + wire + "/statistics/tx_bytes") >> sent;
  EXPECT_GT(sent, 1U << 20);
  rank.barrier();
}

TEST(Namespaces, RanksOnTwoNetworksTalkOverTheWireBetweenThem) {
  constexpr int not_allowed = 77;
  const int status = demo::run_processes(1, std::chrono::minutes(3), [](const Rank&) {
    if (!become_root() || !enter_own_network() || !shell("ip link add type veth")) {
      return not_allowed;
    }
    run_job(2, pass_round_between_namespaces);
    return HasFailure() ? 1 : 0;
  })[0];
  if (WEXITSTATUS(status) == not_allowed) GTEST_SKIP() << "cannot make network namespaces here";
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace muster::transport::test
