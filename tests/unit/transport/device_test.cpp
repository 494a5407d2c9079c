// Signals, staging and faults on device memory, and which device serves a region.
#include <gmock/gmock.h>

#include "core/communicator.hpp"
#include "fakes.hpp"
#include "memory/device_memory.hpp"

namespace muster::transport::test {
namespace {

using namespace std::chrono_literals;
using testing::Each;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::byte* address_of(std::uint64_t& word) { return reinterpret_cast<std::byte*>(&word); }

class Device : public testing::Test {
 protected:
  void signal(std::uint64_t amount, SignalCache* cache) {
    const Ticket ticket = memory.signal(address_of(word), amount, cache);
    memory.submit();
    engine->run_all();
    EXPECT_TRUE(ticket.done());
  }

  LateEngine* engine = new LateEngine(DeviceMemory::staging_size());
  DeviceMemory memory{std::unique_ptr<CopyEngine>(engine), 1s};
  std::uint64_t word = 40;
};

TEST_F(Device, AWordThatTheApplicationResetsStillCountsRight) {
  signal(2, nullptr);
  EXPECT_EQ(word, 42U);
  word = 0;
  signal(1, nullptr);
  EXPECT_EQ(word, 1U);
}

TEST_F(Device, ASignalSeesAPutThatResetItsWord) {
  const std::optional<Buffer> zero = memory.reserve(address_of(word), sizeof word);
  std::ranges::fill(zero->bytes(), std::byte{0});
  memory.write(address_of(word), *zero);
  signal(1, nullptr);
  EXPECT_EQ(word, 1U);
}

TEST_F(Device, AWordThatIsNeverResetIsReadOnlyOnce) {
  SignalCache cache;
  signal(1, &cache);
  engine->touched.clear();
  signal(1, &cache);
  EXPECT_EQ(word, 42U);
  EXPECT_EQ(engine->touched.size(), 1U);
}

TEST_F(Device, SignalsThatArriveTogetherMakeOneBatch) {
  std::array<std::uint64_t, 8> words{};
  SignalCache cache;
  for (std::uint64_t& each : words) cache[address_of(each)] = 0;
  for (std::uint64_t& each : words) memory.signal(address_of(each), 1, &cache);
  memory.submit();
  engine->run_all();
  EXPECT_THAT(words, Each(1));
  EXPECT_EQ(engine->batches, 1);
}

TEST_F(Device, MoreSignalsThanOneBatchHoldsAllCount) {
  std::vector<std::uint64_t> words(100, 7);
  for (int lap = 0; lap < 3; ++lap) {
    for (std::uint64_t& each : words) memory.signal(address_of(each), 1, nullptr);
  }
  memory.submit();
  EXPECT_THAT(words, Each(10));
}

TEST_F(Device, StagingIsBoundedAndComesBack) {
  // GIN's four connections at most, and one for the host-side calls.
  EXPECT_LE(5 * DeviceMemory::staging_size(), 64U << 20);
  std::vector<Buffer> held;
  while (auto buffer = memory.reserve(nullptr, max_chunk)) held.push_back(std::move(*buffer));
  EXPECT_TRUE(memory.reserve(nullptr, small_chunk)) << "small puts have slots of their own";
  held.pop_back();
  EXPECT_TRUE(memory.reserve(nullptr, max_chunk));
}

TEST_F(Device, AStuckDeviceIsReportedAndLeavesNoTicketOpen) {
  engine->is_stuck = true;
  const auto reading = memory.read(address_of(word), sizeof word);
  memory.submit();
  memory.check(600ms);
  EXPECT_FALSE(reading->ticket.done());
  EXPECT_THAT([&] { memory.check(600ms); }, ThrowsMessage<Error>(HasSubstr("has not finished")));
  EXPECT_TRUE(reading->ticket.done());
  EXPECT_THROW(memory.read(address_of(word), sizeof word), Error);
}

/// A communicator of one rank, with two devices that own one word each.
class TwoDevices : public testing::Test {
 protected:
  RegionId add(int device, bool signals_are_never_reset = false) {
    return communicator.register_region(
        {address_of(words[device]), sizeof words[device], true, signals_are_never_reset});
  }

  void finish(Request& request) {
    while (!communicator.test(request)) std::this_thread::yield();
  }

  void put_and_flush(const Put& put) {
    finish(communicator.put(context, 0, 0, put));
    finish(communicator.get(context, 0, 0, {}));
  }

  std::array<std::uint64_t, 2> words{7, 0};
  std::map<int, LateEngine*> engines;
  bool second_is_broken = false;
  std::shared_ptr<std::uint64_t> relocated;
  Wires wires{1};
  Communicator communicator{
      std::make_unique<Wires::End>(wires, 0),
      std::array<Key, 1>{},
      0,
      {},
      {.owner_of = [this](const std::byte* address) { return address == address_of(words[1]); },
       .open =
           [this](int device, std::size_t staging_size) {
             auto engine = std::make_unique<LateEngine>(staging_size);
             engine->is_broken = device == 1 && second_is_broken;
             engine->is_prompt = !engine->is_broken;
             engines[device] = engine.get();
             return engine;
           },
       .relocate_to_host =
           [this](std::byte*, std::size_t) {
             return std::reinterpret_pointer_cast<std::byte>(relocated);
           }}};
  Context& context = communicator.create_context(1);
};

TEST_F(TwoDevices, EachRegionIsReachedThroughTheDeviceThatOwnsIt) {
  const RegionId target = add(1);
  EXPECT_FALSE(engines.contains(0));
  put_and_flush({{add(0), 0}, {target, 0}, 8, {{{target, 0}, 1}}});
  EXPECT_EQ(words[1], 8U);
  EXPECT_THAT(engines[0]->touched, Each(address_of(words[0])));
  EXPECT_THAT(engines[1]->touched, Each(address_of(words[1])));
}

TEST_F(TwoDevices, SignalsGoToTheHostWhereTheyCanBeMovedAndElseToTheDevice) {
  put_and_flush({.signal = {{{add(0, true), 0}, 1}}});
  EXPECT_EQ(words[0], 8U);
  relocated = std::make_shared<std::uint64_t>(0);
  const RegionId moved = add(1, true);
  put_and_flush({.signal = {{{moved, 0}, 5}}});
  EXPECT_EQ(*relocated, 5U);
  communicator.deregister_region(moved);
  EXPECT_EQ(relocated.use_count(), 1);
}

TEST_F(TwoDevices, ABrokenDeviceIsAnErrorAndNoSignalFollowsItsData) {
  second_is_broken = true;
  put_and_flush({{add(1), 0}, {add(0), 0}, 8, {{{add(0), 0}, 1}}});
  EXPECT_TRUE(communicator.has_error());
  EXPECT_EQ(words[0], 7U);
}

}  // namespace
}  // namespace muster::transport::test
