// Peers that die or stall, and requests that break the rules.
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <thread>

#include "base/error.hpp"
#include "job.hpp"

namespace muster::transport::test {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

class Faults : public OnEachPath {};
INSTANTIATE_TEST_SUITE_P(, Faults, OnEachPath::paths(), OnEachPath::name);

/// Stops a rank, and returns when every thread of it has stopped.
void freeze(const Rank& rank, int victim) {
  const pid_t process = rank.board.processes[victim];
  kill(process, SIGSTOP);
  const auto is_stopped = [](const std::filesystem::directory_entry& thread) {
    std::string status;
    std::getline(std::ifstream(thread.path() / "stat"), status);
    return status.find(") T ") != std::string::npos;
  };
  while (!std::ranges::all_of(
      std::filesystem::directory_iterator(concat("/proc/", process, "/task")), is_stopped)) {
    std::this_thread::sleep_for(1ms);
  }
}

/// As many requests as NCCL queues for a peer: a large put, then puts, gets and signals.
std::vector<void*> fill_queue(const Member& member, int peer) {
  const Client& client = member.client;
  std::vector<void*> requests{client.put(peer, {member.source}, {member.target}, 1 << 20)};
  for (int i = 0; i < 85; ++i) {
    requests.push_back(client.put(peer, {member.source}, {member.target}, 64 << i % 12));
    requests.push_back(client.get(peer, {member.source}, {member.target}, 64));
    requests.push_back(client.signal(peer, {member.signals, 8}));
  }
  return requests;
}

void poll_for(const Client& client, Clock::duration time) {
  const auto end = Clock::now() + time;
  client.poll_until([&] { return Clock::now() > end; });
}

void expect_error_within_ten_seconds(const Member& member) {
  const auto start = Clock::now();
  member.await_error();
  EXPECT_LT(Clock::now() - start, 10s);
}

TEST_P(Faults, AKilledPeerIsNamedWhenNothingIsInFlight) {
  run_job(3,
          [](const Rank& rank) {
            Member member(rank);
            member.pass_round();
            poll_for(member.client, 50ms);
            if (rank.rank == 2) raise(SIGKILL);
            expect_error_within_ten_seconds(member);
            EXPECT_THAT(LoadedPlugin::log(), HasSubstr("dropping all traffic with rank 2"));

            // The survivors still reach each other.
            member.client.signal(1 - rank.rank, {member.signals, 8});
            member.client.wait(member.words[1], 1);
          },
          {2});
}

TEST_P(Faults, AKilledPeerIsNoticedThoughItsForkedChildLivesOn) {
  run_job(2,
          [](const Rank& rank) {
            Member member(rank);
            member.pass_round();
            poll_for(member.client, 50ms);
            if (rank.rank == 1) {
              if (fork() != 0) raise(SIGKILL);
              while (kill(rank.board.processes[0], 0) == 0) usleep(10'000);
              _exit(0);
            }
            expect_error_within_ten_seconds(member);
          },
          {1});
}

TEST(Teardown, DoesNotWaitLongForAFrozenPeer) {
  run_job(2,
          [](const Rank& rank) {
            setenv("MUSTER_TRANSPORT_STALL_TIMEOUT", "never", 1);
            std::optional<Member> member(rank);
            member->pass_round();
            while (rank.rank == 1) pause();
            freeze(rank, 1);
            fill_queue(*member, 1);
            member.reset();
            EXPECT_THAT(LoadedPlugin::log(), HasSubstr("rank 1: it has not answered for 5 s"));
            kill(rank.board.processes[1], SIGKILL);
          },
          {1});
}

TEST_P(Faults, AFullQueueForAKilledPeerCompletesAsDropped) {
  run_job(2,
          [](const Rank& rank) {
            Member member(rank);
            member.pass_round();
            while (rank.rank == 1) pause();
            freeze(rank, 1);
            const std::vector<void*> requests = fill_queue(member, 1);
            poll_for(member.client, 20ms);
            const auto start = Clock::now();
            kill(rank.board.processes[1], SIGKILL);
            for (void* request : requests) member.client.wait(request);
            for (void* request : fill_queue(member, 1)) member.client.wait(request);
            EXPECT_TRUE(member.client.has_error());
            EXPECT_LT(Clock::now() - start, 10s);
            EXPECT_THAT(LoadedPlugin::log(), HasSubstr("rank 1"));
          },
          {1});
}

TEST_P(Faults, ASenderKilledInMidTransferLeavesNoSignal) {
  run_job(2,
          [](const Rank& rank) {
            Member member(rank, 16 << 20);
            member.pass_round();
            if (rank.rank == 1) {
              freeze(rank, 0);
              member.client.put_signal(0, {member.source}, {member.target}, 16 << 20,
                                       {member.signals, 8});
              poll_for(member.client, 20ms);
              kill(rank.board.processes[0], SIGCONT);
              raise(SIGKILL);
            }
            member.await_error();
            EXPECT_EQ(member.word(1), 0U);
          },
          {1});
}

TEST_P(Faults, AStalledPeerIsGivenUpOnAndSeesNoSignalWhenItWakes) {
  run_job(2, [](const Rank& rank) {
    if (rank.rank == 0) setenv("MUSTER_TRANSPORT_STALL_TIMEOUT", "1.5 s", 1);
    Member member(rank);
    member.pass_round();
    if (rank.rank == 0) {
      freeze(rank, 1);
      for (void* request : fill_queue(member, 1)) member.client.wait(request);
      EXPECT_THAT(LoadedPlugin::log(), HasSubstr("rank 1: it has not answered for 1.5 s"));
      kill(rank.board.processes[1], SIGCONT);
      member.client.wait(member.client.signal(1, {member.signals, 8}));
    }
    member.await_error();
    EXPECT_EQ(member.word(1), 0U);
    rank.barrier();
  });
}

TEST_P(Faults, ASlowReceiverSlowsTheSenderAndLosesNothing) {
  run_job(2, [](const Rank& rank) {
    Member member(rank);
    if (rank.rank == 0) {
      freeze(rank, 1);
      const std::vector<void*> requests = fill_queue(member, 1);
      poll_for(member.client, 100ms);
      EXPECT_FALSE(member.client.test(requests.back()));
      kill(rank.board.processes[1], SIGCONT);
      for (void* request : requests) member.client.wait(request);
    } else {
      member.client.wait(member.words[1], 85);
      EXPECT_TRUE(member.received == pattern(0, 1 << 20));
    }
    EXPECT_FALSE(member.client.has_error());
    rank.barrier();
  });
}

struct BadRequest {
  const char* complaint;
  void* (*post)(const Client& client, void* region);
};

// Rank 0's region has 128 bytes and rank 1's has 64.
constexpr std::uint64_t huge = ~std::uint64_t{0};
constexpr std::array<BadRequest, 13> bad_requests{{
    {"the source of a put", [](auto& c, void* r) { return c.put(1, {r, 121}, {r}, 8); }},
    {"the target of a put", [](auto& c, void* r) { return c.put(1, {r}, {r, 57}, 8); }},
    {"region of 64 bytes", [](auto& c, void* r) { return c.put(1, {r}, {r, huge - 3}, 8); }},
    {"region of 128 bytes", [](auto& c, void* r) { return c.put(1, {r, 8}, {r, 8}, huge - 3); }},
    {"the source of a get", [](auto& c, void* r) { return c.get(1, {r}, {r}, 65); }},
    {"the target of a get", [](auto& c, void* r) { return c.get(1, {r}, {r, huge}, 2); }},
    {"a signal, 8 bytes at offset 64", [](auto& c, void* r) { return c.signal(1, {r, 64}); }},
    {"not aligned", [](auto& c, void* r) { return c.signal(1, {r, 4}); }},
    {"a put is in no registered region", [](auto& c, void* r) { return c.put(1, {}, {r}, 8); }},
    {"a signal is in no registered", [](auto& c, void*) { return c.signal(1, {c.context}); }},
    {"context 1 of 1", [](auto& c, void* r) { return c.put(1, {r}, {r}, 8, 1); }},
    {"rank 2 of 2", [](auto& c, void* r) { return c.put(2, {r}, {r}, 8); }},
    {"no signal operation 7",
     [](auto& c, void* r) {
       void* request = nullptr;
       demo::check(
           c.plugin->put_signal(c.context, 0, 0, r, 8, 0, r, 1, 0, r, 1, 7, true, &request));
       return request;
     }},
}};

TEST(BadRequests, AreReportedWriteNothingAndLetNoLaterSignalThrough) {
  run_job(2, [](const Rank& rank) {
    for (const BadRequest& bad : bad_requests) {
      const std::vector<std::byte> untouched(256, std::byte(rank.rank + 1));
      std::vector<std::byte> bytes = untouched;
      const std::size_t logged = LoadedPlugin::log().size();
      {
        const Client client(rank);
        void* region = client.add_region(std::span(bytes).subspan(64, rank.rank == 0 ? 128 : 64));
        rank.barrier();
        if (rank.rank == 0) {
          client.wait(bad.post(client, region));
          client.wait(client.signal(1, {region}));
          client.wait(client.flush(1));
          EXPECT_TRUE(client.has_error());
          EXPECT_THAT(LoadedPlugin::log().substr(logged), HasSubstr(bad.complaint));
        }
        rank.barrier();
      }
      EXPECT_EQ(bytes, untouched) << bad.complaint;
    }
  });
}

TEST(BadRequests, MemoryThatIsNotThereCannotBeRegistered) {
  run_job(1, [](const Rank& rank) {
    const Client client(rank);
    for (const std::uintptr_t address : {0UL, 4096UL, huge - 3}) {
      EXPECT_THAT([&] { client.add_region({reinterpret_cast<std::byte*>(address), 8}); },
                  testing::Throws<Error>());
    }
  });
}

TEST(BadRequests, ARegistrationThatFailsOnOneRankFailsOnAllAndTheNextWorks) {
  run_job(2, [](const Rank& rank) {
    Member member(rank);
    std::vector<std::byte> bytes(8);
    EXPECT_THAT(
        [&] {
          member.client.add_region(bytes, rank.rank == 0 ? v14::cuda_pointer : v14::host_pointer);
        },
        testing::ThrowsMessage<Error>(HasSubstr(rank.rank == 0 ? "CUDA" : "rank 0 could not")));
    member.target = member.client.add_region(member.received);
    member.pass_round();
  });
}

}  // namespace
}  // namespace muster::transport::test
