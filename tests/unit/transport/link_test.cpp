// Order and flow between two links, single-threaded, over a shuffling network and late devices.
#include "core/link.hpp"

#include <gmock/gmock.h>

#include "fakes.hpp"
#include "memory/device_memory.hpp"
#include "memory/host_memory.hpp"

namespace muster::transport::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr std::size_t region_size = 4 * max_chunk;
constexpr std::size_t push_limit = 256;

// Each side has these regions.
constexpr RegionId on_host = 1;
constexpr RegionId on_device = 2;
constexpr RegionId host_signals = 3;
constexpr RegionId device_signals = 4;

struct Side : Network::Receiver {
  Side(Wires& wires, int rank)
      : network(wires, rank),
        engine(new LateEngine(DeviceMemory::staging_size())),
        device(std::unique_ptr<CopyEngine>(engine), 1min),
        link({network, rank, 1 - rank, {}, push_limit}, regions,
             [this](const std::string& text) { errors += text; }) {
    for (RegionId id = on_host; id <= device_signals; ++id) {
      const std::size_t size = id <= on_device ? region_size : 64;
      bytes[id].resize(size);
      Memory* memory = id % 2 == 0 ? static_cast<Memory*>(&device) : &host;
      regions.add(std::make_shared<Region>(Region{
          .base = bytes[id].data(), .size = size, .memory = memory, .peer_sizes = {size, size}}));
    }
    regions.find(device_signals)->signal_cache = SignalCache{{bytes[device_signals].data(), 0}};
  }
  virtual ~Side() = default;

  void step() {
    link.send();
    network.poll(*this);
    link.receive();
    device.submit();
  }

  Request& put(const Put& put) {
    link.put(put, Completion(&requests.emplace_back()));
    return requests.back();
  }

  Request& get(const Get& get) {
    link.get(get, Completion(&requests.emplace_back()));
    return requests.back();
  }

  std::uint64_t word(RegionId region) {
    std::uint64_t value = 0;
    std::memcpy(&value, bytes[region].data(), sizeof value);
    return value;
  }

  void fill(RegionId region, int seed) {
    for (std::size_t i = 0; i < region_size; ++i)
      bytes[region][i] = std::byte(1 + (i + seed) % 251);
  }

  void on_message(std::span<const std::byte> header, std::unique_ptr<Payload> payload) override {
    const auto message = decode(header, payload ? payload->size() : 0, {}, 2);
    ASSERT_TRUE(message);
    EXPECT_TRUE(link.on_message(*message, std::move(payload)));
  }
  void on_lost(int, const std::string& why) override { link.on_lost(why); }

  Wires::End network;
  std::deque<Request> requests;
  HostMemory host;
  LateEngine* engine;
  DeviceMemory device;
  std::map<RegionId, std::vector<std::byte>> bytes;
  Regions regions;
  std::string errors;
  Link link;
};

class Links : public testing::TestWithParam<unsigned> {
 protected:
  /// Moves one thing, so that a test can look at every state in between.
  void step() {
    Side& side = random() % 2 == 0 ? a : b;
    if (random() % 2 == 0) {
      side.step();
    } else {
      side.engine->run_one(random() % 2 == 0 ? CopyEngine::Queue::reads
                                             : CopyEngine::Queue::writes);
    }
  }

  bool run_until(const std::function<bool()>& is_done) {
    for (int steps = 0; steps < 1'000'000; ++steps, step()) {
      if (is_done()) return true;
    }
    return false;
  }

  void run_a_while() {
    for (int steps = 0; steps < 2000; ++steps) step();
  }

  void run_alone(Side& side) {
    for (int steps = 0; steps < 300; ++steps, side.engine->run_all()) side.step();
  }

  RegionId any_data_region() { return on_host + random() % 2; }

  std::size_t any_size() {
    constexpr std::array<std::size_t, 5> limits{9, push_limit + 2, small_chunk + 2, 64 << 10,
                                                3 * max_chunk};
    return 1 + random() % limits[random() % limits.size()];
  }

  std::mt19937 random{GetParam()};
  Wires wires{GetParam()};
  Side a{wires, 0};
  Side b{wires, 1};
};

INSTANTIATE_TEST_SUITE_P(Seeds, Links, testing::Range(1U, 4U));

TEST_P(Links, ASignalNeverOvertakesEarlierPutsWhateverTheirMemory) {
  a.fill(on_host, 1);
  a.fill(on_device, 2);
  for (int round = 0; round < 12; ++round) {
    const RegionId signals = host_signals + random() % 2;
    const std::uint64_t before = b.word(signals);
    // The puts overlap, so they must also land in their own order.
    auto expected = b.bytes;
    for (int left = 4; left >= 0; --left) {
      Put put{{any_data_region(), random() % 999}, {any_data_region(), random() % 99}, any_size()};
      if (left == 0) put.signal = {{signals, 0}, 3};
      std::memcpy(&expected[put.target.region][put.target.offset],
                  &a.bytes[put.source.region][put.source.offset], put.size);
      a.put(put);
    }
    ASSERT_TRUE(run_until([&] { return b.word(signals) != before; }));
    ASSERT_EQ(b.word(signals), before + 3);
    ASSERT_TRUE(b.bytes[on_host] == expected[on_host]) << "round " << round;
    ASSERT_TRUE(b.bytes[on_device] == expected[on_device]) << "round " << round;
  }
  EXPECT_THAT(a.errors + b.errors, IsEmpty());
}

TEST_P(Links, ASourceMayBeReusedAsSoonAsItsPutIsComplete) {
  for (const RegionId source : {on_host, on_device}) {
    a.fill(source, source);
    const std::vector<std::byte> sent = a.bytes[source];
    const Request& put = a.put({{source, 0}, {on_device, 0}, region_size});
    ASSERT_TRUE(run_until([&] { return put.is_done; }));
    a.fill(source, 9);
    const Request& flush = a.get({});
    ASSERT_TRUE(run_until([&] { return flush.is_done; }));
    EXPECT_TRUE(b.bytes[on_device] == sent);
  }
}

TEST_P(Links, AGetIsCompleteOnlyWhenItsDataHasLanded) {
  b.fill(on_host, 1);
  b.fill(on_device, 2);
  for (int round = 0; round < 20; ++round) {
    const Get get{{any_data_region(), random() % 999}, {any_data_region(), 5}, any_size()};
    const Request& request = a.get(get);
    ASSERT_TRUE(run_until([&] { return request.is_done; }));
    ASSERT_EQ(std::memcmp(&a.bytes[get.target.region][5],
                          &b.bytes[get.source.region][get.source.offset], get.size),
              0);
  }
}

TEST_P(Links, FloodsInBothDirectionsDoNotDeadlock) {
  constexpr std::uint64_t count = 150;
  for (std::uint64_t i = 0; i < count; ++i) {
    for (Side* side : {&a, &b}) {
      side->put({{on_device, 0}, {on_device, max_chunk}, any_size(), {{{device_signals, 0}, 1}}});
      side->get({{on_device, 0}, {on_device, max_chunk}, any_size()});
    }
  }
  EXPECT_TRUE(
      run_until([&] { return a.link.is_idle() && b.link.is_idle() && !wires.in_flight(); }));
  EXPECT_EQ(a.word(device_signals), count);
  EXPECT_EQ(b.word(device_signals), count);
}

TEST_P(Links, AReceiverThatDoesNothingStopsTheSenderAtTheWindow) {
  constexpr std::uint64_t count = 5 * window;
  const Request* last = nullptr;
  for (std::uint64_t i = 0; i < count; ++i) last = &a.put({.signal = {{{host_signals, 0}, 1}}});
  run_alone(a);
  EXPECT_EQ(wires.in_flight(), window);
  EXPECT_FALSE(last->is_done);
  EXPECT_TRUE(run_until([&] { return b.word(host_signals) == count; }));
}

TEST_P(Links, APeerThatWakesAfterBeingGivenUpOnGetsNoSignalForReusedData) {
  a.fill(on_host, 1);
  const Request& put = a.put({{on_host, 0}, {on_host, 0}, max_chunk, {{{host_signals, 0}, 1}}});
  run_alone(a);
  for (int check = 0; check < 3; ++check) a.link.check(1s, 2s);
  EXPECT_TRUE(put.is_done);
  EXPECT_THAT(a.errors, HasSubstr("rank 1: it has not answered for 2 s"));
  a.fill(on_host, 2);
  EXPECT_TRUE(a.put({.signal = {{{host_signals, 0}, 1}}}).is_done);
  run_a_while();
  EXPECT_EQ(b.word(host_signals), 0U);
}

TEST_P(Links, AnIdleLinkNeverStalls) {
  run_a_while();
  b.link.check(1s, 1h);
  run_a_while();
  for (int check = 0; check < 10; ++check) a.link.check(1h, 1s);
  EXPECT_THAT(a.errors, IsEmpty());
}

TEST_P(Links, TheReceiverChecksBoundsForItself) {
  a.fill(on_host, 1);
  b.regions.find(on_device)->size = 100;
  a.put({{on_host, 0}, {on_device, 1}, 100});
  a.put({.signal = {{{host_signals, 0}, 1}}});
  run_a_while();
  EXPECT_THAT(b.errors, HasSubstr("100 bytes at offset 1, lies outside its region of 100 bytes"));
  EXPECT_EQ(b.bytes[on_device][1], std::byte{0});
  EXPECT_EQ(b.word(host_signals), 0U);
}

TEST_P(Links, ASignalForADeregisteredRegionIsNoErrorButAPutIs) {
  b.regions.remove(host_signals);
  a.put({.signal = {{{host_signals, 0}, 1}}});
  run_a_while();
  EXPECT_THAT(b.errors, IsEmpty());
  a.put({{on_host, 0}, {host_signals, 0}, 8});
  run_a_while();
  EXPECT_THAT(b.errors, HasSubstr("no registered region"));
}

TEST_P(Links, TheLastSignalOfALostPeerStillLands) {
  a.put({.signal = {{{host_signals, 0}, 1}}});
  run_alone(a);
  b.link.on_lost("the connection ended");
  b.link.check(10ms, 1h);
  run_alone(b);
  EXPECT_EQ(b.word(host_signals), 1U);
  b.link.check(1s, 1h);
  EXPECT_THAT(b.errors, HasSubstr("rank 0: the connection ended"));
}

}  // namespace
}  // namespace muster::transport::test
