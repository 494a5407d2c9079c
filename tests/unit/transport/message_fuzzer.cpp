// Feeds arbitrary messages to the decoder, and those that pass to a link with small regions.
// AddressSanitizer reports any byte that is touched outside them.
#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "core/link.hpp"
#include "memory/host_memory.hpp"

namespace muster::transport::test {
namespace {

class Filler final : public Payload {
 public:
  explicit Filler(std::size_t size) : size_(size) {}
  std::size_t size() const override { return size_; }
  void fetch(std::byte* target, Transfer&) override { std::memset(target, 1, size_); }

 private:
  std::size_t size_;
};

/// Reads all that it is given.
class Drain final : public Network {
 public:
  void send(int, std::span<const std::byte>, std::span<const std::byte> payload, Delivery,
            Transfer&) override {
    last_payload_.assign(payload.begin(), payload.end());
  }
  void poll(Receiver&) override {}
  void check(Receiver&) override {}
  void disconnect(int) override {}

 private:
  std::vector<std::byte> last_payload_;
};

/// Mostly small, so that the fuzzer soon gets past the checks, and sometimes anything.
std::uint64_t number(FuzzedDataProvider& input) {
  const auto small = input.ConsumeIntegral<std::int8_t>();
  return small == -128 ? input.ConsumeIntegral<std::uint64_t>() : static_cast<std::uint64_t>(small);
}

std::vector<std::byte> header_from(FuzzedDataProvider& input, std::size_t& payload_size) {
  if (input.ConsumeBool()) {
    payload_size = number(input);
    return input.ConsumeBytes<std::byte>(input.ConsumeIntegralInRange(0, 100));
  }
  const auto place = [&] { return Place{static_cast<RegionId>(number(input)), number(input)}; };
  const Message message{static_cast<Kind>(number(input)),
                        0,
                        number(input),
                        number(input),
                        place(),
                        number(input),
                        place(),
                        number(input)};
  payload_size = carries_data(message.kind) ? message.size : 0;
  const Header header = encode(message, {});
  return {header.begin(), header.end()};
}

void fuzz(FuzzedDataProvider& input) {
  HostMemory memory;
  Regions regions;
  std::vector<std::vector<std::byte>> blocks;
  for (const std::size_t size : {1, 20, 64}) {
    regions.add(std::make_shared<Region>(Region{.base = blocks.emplace_back(size).data(),
                                                .size = size,
                                                .memory = &memory,
                                                .peer_sizes = {size}}));
  }
  Drain network;
  Request request;
  Link link({network, 0, 0, {}, 16}, regions, [](const std::string&) {});
  link.get({{3, 0}, {3, 8}, 8}, Completion(&request));

  while (input.remaining_bytes() > 0) {
    std::size_t payload_size = 0;
    const std::vector<std::byte> header = header_from(input, payload_size);
    const std::optional<Message> message = decode(header, payload_size, {}, 1);
    if (!message) continue;
    if (!std::ranges::equal(encode(*message, {}), header)) std::abort();
    link.on_message(*message, payload_size > 0 ? std::make_unique<Filler>(payload_size) : nullptr);
    link.receive();
    link.send();
  }
}

}  // namespace
}  // namespace muster::transport::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider input(data, size);
  muster::transport::test::fuzz(input);
  return 0;
}
