// The plugin on CUDA memory without NCCL, so that what it takes from the GPU can be counted.
#include <gmock/gmock.h>

#include <cstdlib>

#include "demo/client.hpp"
#include "mapping.hpp"

namespace muster::test {
namespace {

using transport::demo::At;
using transport::demo::Client;
using transport::demo::LoadedPlugin;
namespace v14 = transport::v14;

constexpr std::size_t mebibyte = 1 << 20;

long free_mebibytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total));
  return static_cast<long>(free / mebibyte);
}

class Memory : public testing::Test {
 protected:
  void SetUp() override { setenv("MUSTER_TRANSPORT_HOST_SIGNALS", "on", 1); }

  static void* add_signals(const Client& client, const Mapping& mapping) {
    return client.add_region(mapping.bytes().first(64), v14::cuda_pointer,
                             v14::signals_never_reset);
  }

  /// Adds 5 to the first word, and waits until that has landed.
  static void signal(const Client& client, void* region) {
    client.wait(client.signal(0, {region}, 5));
    client.wait(client.flush(0));
  }

  transport::demo::Board board;
  const transport::demo::Rank alone{0, 1, board};
};

TEST_F(Memory, TheGpuGivesUnder300MebibytesAndOnlyWhileCudaMemoryIsInUse) {
  const Mapping mapping;
  const long before = free_mebibytes();
  {
    const Client first(alone);
    const Client second(alone);
    std::vector<std::uint64_t> on_host(1);
    signal(first, first.add_region(on_host));
    EXPECT_EQ(free_mebibytes(), before);

    for (const Client* client : {&first, &second}) {
      void* region = client->add_region(mapping.bytes(), v14::cuda_pointer);
      client->wait(client->put(0, {region}, {region, mebibyte}, mebibyte));
      signal(*client, region);
    }
    const long taken = before - free_mebibytes();
    std::printf("the plugin holds %ld MiB of GPU memory\n", taken);
    EXPECT_LT(taken, 300);
  }
  EXPECT_NEAR(free_mebibytes(), before, 4);
}

TEST_F(Memory, CyclesOfCreatingAndDestroyingLeaveTheGpuAsItWas) {
  const Mapping window;
  const Mapping signals;
  const Client keeps_the_context(alone);
  keeps_the_context.add_region(window.bytes(), v14::cuda_pointer);
  const char* wanted = std::getenv("MUSTER_TEST_CYCLES");
  const long cycles = wanted != nullptr ? std::strtol(wanted, nullptr, 10) : 50;
  signals.set_word(0);
  long after_first = 0;
  for (long cycle = 0; cycle < cycles; ++cycle) {
    {
      const Client client(alone);
      signal(client, client.add_region(window.bytes(), v14::cuda_pointer));
      signal(client, add_signals(client, signals));
    }
    if (cycle == 0) after_first = free_mebibytes();
  }
  EXPECT_EQ(signals.word(), 5U * cycles);
  EXPECT_NEAR(free_mebibytes(), after_first, 4);
}

TEST_F(Memory, SignalsMoveToHostMemoryAndBackWithTheirValues) {
  const Mapping mapping;
  mapping.set_word(100);
  const Client client(alone);
  void* region = add_signals(client, mapping);
  EXPECT_FALSE(mapping.has_its_own_pages()) << LoadedPlugin::log(v14::log_info);
  signal(client, region);
  EXPECT_EQ(mapping.word(), 105U);
  ASSERT_EQ(client.plugin->deregister_region(client.communicator, region), ncclSuccess);
  EXPECT_TRUE(mapping.has_its_own_pages());
  EXPECT_EQ(mapping.word(), 105U);
}

TEST_F(Memory, SignalsStayOnTheGpuWhenToldTo) {
  setenv("MUSTER_TRANSPORT_HOST_SIGNALS", "off", 1);
  const Mapping mapping;
  mapping.set_word(100);
  const Client client(alone);
  void* region = add_signals(client, mapping);
  EXPECT_TRUE(mapping.has_its_own_pages());
  signal(client, region);
  signal(client, region);
  EXPECT_EQ(mapping.word(), 110U);
}

TEST_F(Memory, SignalsInsideALargerAllocationStayOnTheGpu) {
  const Mapping mapping;
  const Client client(alone);
  client.add_region(mapping.bytes().subspan(64, 64), v14::cuda_pointer, v14::signals_never_reset);
  EXPECT_TRUE(mapping.has_its_own_pages());
}

TEST_F(Memory, EachRegionIsReachedThroughItsOwnDevice) {
  int devices = 0;
  check(cudaGetDeviceCount(&devices));
  if (devices < 2) GTEST_SKIP() << "needs two GPUs";
  check(cudaSetDevice(devices - 1));
  const Mapping far;
  far.set_word(7);
  check(cudaSetDevice(0));
  const Mapping near;
  const Client client(alone);
  const At source{client.add_region(far.bytes(), v14::cuda_pointer)};
  const At target{client.add_region(near.bytes(), v14::cuda_pointer)};
  client.wait(client.put(0, source, target, 4096));
  client.wait(client.flush(0));
  EXPECT_EQ(near.word(), 7U);
}

TEST_F(Memory, AHostPointerIsRefusedAsCudaMemory) {
  const Mapping starts_cuda;
  const Client client(alone);
  std::vector<std::byte> bytes(64);
  EXPECT_THAT([&] { client.add_region(bytes, v14::cuda_pointer); },
              testing::ThrowsMessage<std::exception>(testing::HasSubstr("ncclMemAlloc")));
}

}  // namespace
}  // namespace muster::test
