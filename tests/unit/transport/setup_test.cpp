// Set-ups that cannot finish, and strangers at the door. All of it stays on loopback.
#include <unistd.h>

#include <cstring>
#include <random>
#include <thread>

#include "core/message.hpp"
#include "job.hpp"
#include "network/ucx_network.hpp"

namespace muster::transport::test {
namespace {

using namespace std::chrono_literals;
using testing::ThrowsMessage;

Interface loopback() { return choose_interface(list_interfaces(), {.interfaces = "=lo"}); }

Handle from_bytes(const demo::HandleBytes& bytes) {
  Handle handle;
  std::memcpy(&handle, bytes.data(), sizeof handle);
  return handle;
}

/// A rank that is made of the plugin's parts, so that a test can leave out what it likes.
struct PartialRank {
  explicit PartialRank(const Rank& its_rank, std::uint64_t protocol = Handle::this_protocol)
      : rank(its_rank) {
    Handle own = rendezvous.handle();
    own.protocol = protocol;
    demo::HandleBytes bytes{};
    std::memcpy(bytes.data(), &own, sizeof own);
    for (const demo::HandleBytes& each : rank.gather(bytes)) handles.push_back(from_bytes(each));
  }

  void connect() { network.connect(rendezvous.meet(handles, rank.rank, network.address(), never)); }

  const Rank& rank;
  Rendezvous rendezvous{loopback().address};
  UcxNetwork network{loopback(), {}};
  std::vector<Handle> handles;
};

template <class Matcher>
void expect_set_up_to_fail(int size, const char* timeout, const Matcher& complaint,
                           const std::function<void(const Rank&)>& last_rank) {
  run_job(size, [&](const Rank& rank) {
    if (rank.rank == size - 1) return last_rank(rank);
    setenv("MUSTER_TRANSPORT_SETUP_TIMEOUT", timeout, 1);
    EXPECT_THAT([&] { const Member member(rank); }, ThrowsMessage<Error>(complaint));
    rank.barrier();
  });
}

TEST(SetUp, FailsInTimeAndNamesARankThatNeverConnects) {
  expect_set_up_to_fail(2, "0.2", AllOf(HasSubstr("rank 1"), HasSubstr("within 0.2 s")),
                        [](const Rank& rank) {
                          const PartialRank absent(rank);
                          rank.barrier();
                        });
}

TEST(SetUp, FailsInTimeAndNamesARankThatConnectsButWhoseMessagesNeverCome) {
  expect_set_up_to_fail(2, "1.5", HasSubstr("nothing came from rank 1 in 1.5 s"),
                        [](const Rank& rank) {
                          PartialRank mute(rank);
                          mute.connect();
                          rank.barrier();
                        });
}

TEST(SetUp, FailsInTimeAndNamesARankThatNeverRegisters) {
  expect_set_up_to_fail(2, "1.5", AllOf(HasSubstr("rank 1"), HasSubstr("registration")),
                        [](const Rank& rank) {
                          const Client idle(rank);
                          rank.barrier();
                        });
}

TEST(SetUp, NamesARankWithAnotherVersion) {
  expect_set_up_to_fail(2, "never", HasSubstr("rank 1 runs another"), [](const Rank& rank) {
    const PartialRank other(rank, Handle::this_protocol + 1);
    rank.barrier();
  });
}

TEST(SetUp, ExplainsAnInterfaceThatIsNotThere) {
  run_job(1, [](const Rank& rank) {
    setenv("NCCL_SOCKET_IFNAME", "=no-such-wire", 1);
    EXPECT_THAT([&] { const Client client(rank); },
                ThrowsMessage<Error>(HasSubstr("no-such-wire")));
  });
}

TEST(SetUp, WorksOverIpv6) {
  try {
    choose_interface(list_interfaces(), {.interfaces = "=lo", .address_family = AF_INET6});
  } catch (const Error&) {
    GTEST_SKIP() << "loopback has no IPv6 address";
  }
  run_job(2, [](const Rank& rank) {
    setenv("NCCL_SOCKET_FAMILY", "AF_INET6", 1);
    Member(rank).pass_round();
  });
}

/// Callers that say nothing, too little, noise, and a well-formed greeting with the wrong key.
std::vector<Socket> pester(const SocketAddress& address, int silent_callers) {
  std::mt19937 random(1);
  std::vector<std::vector<std::uint32_t>> speeches{
      {1}, std::vector<std::uint32_t>(999), {0, 0, 0, 0, 1, 4, 0}};
  std::ranges::generate(speeches[1], random);
  speeches.resize(speeches.size() + silent_callers);
  std::vector<Socket> sockets;
  for (const auto& speech : speeches) {
    const Socket& socket = sockets.emplace_back(Socket::connect(address));
    while (!speech.empty() && socket.send(std::as_bytes(std::span(speech))) == 0) {
    }
  }
  return sockets;
}

/// Every port that this process listens on.
std::vector<SocketAddress> own_ports() {
  std::vector<SocketAddress> addresses;
  for (int descriptor = 0; descriptor < 256; ++descriptor) {
    int is_listening = 0;
    socklen_t size = sizeof is_listening;
    getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &is_listening, &size);
    SocketAddress address;
    size = sizeof address;
    if (is_listening != 0 && getsockname(descriptor, &address.any, &size) == 0) {
      addresses.push_back(address);
    }
  }
  return addresses;
}

TEST(Strangers, CannotSpoilOrOverhearARendezvous) {
  const std::array<Rendezvous, 2> doors{Rendezvous(loopback().address),
                                        Rendezvous(loopback().address)};
  const std::array<Handle, 2> handles{doors[0].handle(), doors[1].handle()};
  EXPECT_NE(handles[0].key, handles[1].key);
  const std::vector<Socket> strangers = pester(handles[0].address, 100);
  const std::vector<std::vector<std::byte>> addresses{{std::byte{1}}, {std::byte{2}, std::byte{3}}};
  const std::jthread second(
      [&] { EXPECT_EQ(doors[1].meet(handles, 1, addresses[1], 1min)[0].address, addresses[0]); });
  EXPECT_EQ(doors[0].meet(handles, 0, addresses[0], 1min)[1].address, addresses[1]);

  std::array<std::byte, 1> heard{};
  for (const Socket& stranger : strangers) {
    EXPECT_LE(recv(stranger.descriptor(), heard.data(), heard.size(), 0), 0);
  }
}

TEST(Strangers, DoNoHarmAtThePortsOfARunningJob) {
  run_job(2, [](const Rank& rank) {
    setenv("MUSTER_TRANSPORT_SHARED_MEMORY", "off", 1);
    const std::size_t inherited = own_ports().size();
    Member member(rank);
    const std::vector<SocketAddress> ports = own_ports();
    ASSERT_EQ(inherited, 0U);
    ASSERT_FALSE(ports.empty());
    for (const SocketAddress& port : ports) {
      const std::vector<Socket> strangers = pester(port, 2);
      member.pass_round();
    }
    member.pass_round();
  });
}

struct Deaf final : Network::Receiver {
  void on_message(std::span<const std::byte>, std::unique_ptr<Payload>) override {}
  void on_lost(int, const std::string&) override {}
};

void send_forged_and_true_messages(const Rank& rank) {
  PartialRank forger(rank);
  forger.connect();
  const Key key = forger.handles[0].key;
  const auto send = [&](std::span<const std::byte> header, std::size_t size = 0,
                        Delivery delivery = Delivery::push) {
    const std::vector<std::byte> payload(size, std::byte{0xff});
    Transfer transfer = Transfer::done;
    forger.network.send(0, header, payload, delivery, transfer);
    for (Deaf deaf; transfer == Transfer::busy; std::this_thread::yield())
      forger.network.poll(deaf);
  };
  const auto put = [](std::uint64_t number, std::uint64_t size) {
    return Message{Kind::put, 1, number, 0, {1, 8}, size};
  };
  send(encode({Kind::hello, 1, 0}, key));
  send(encode({.kind = Kind::announce, .sender = 1, .number = 1, .place = {1}, .value = 1}, key));
  rank.barrier();

  send(encode(put(2, 8), Key::random()), 8);
  send(encode(put(2, 16 << 10), Key::random()), 16 << 10, Delivery::pull);
  send(encode(put(2, 8), key), 16);
  send(encode(put(1, 8), key), 8);
  send(encode(put(2 + window, 8), key), 8);
  send(std::vector<std::byte>(3), 8);
  send(encode({Kind::put_signal, 1, 2, 0, {}, 0, {1, 0}, 1}, key));
  send(encode({Kind::goodbye, 1, 3}, key));
  rank.barrier();
}

TEST(Strangers, MessagesWithoutTheKeyOrOutOfShapeAreDropped) {
  run_job(2, [](const Rank& rank) {
    if (rank.rank == 1) return send_forged_and_true_messages(rank);
    std::vector<std::uint64_t> words(4096);
    const Client client(rank);
    client.add_region(words);
    rank.barrier();
    client.wait(words[0], 1);
    EXPECT_EQ(std::ranges::count(words, 0), words.size() - 1);
    EXPECT_FALSE(client.has_error());
    EXPECT_THAT(LoadedPlugin::log(), HasSubstr("dropped a stray or malformed message"));
    rank.barrier();
  });
}

}  // namespace
}  // namespace muster::transport::test
