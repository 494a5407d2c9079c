#include "core/message.hpp"

#include <bit>
#include <cstring>

#include "memory/memory.hpp"

namespace muster::transport {
namespace {

struct Wire {
  Key key;
  Kind kind;
  std::uint32_t sender;
  std::uint64_t number;
  std::uint64_t acknowledged;
  RegionId region;
  RegionId second_region;
  std::uint64_t offset;
  std::uint64_t second_offset;
  std::uint64_t size;
  std::uint64_t value;
};

static_assert(std::endian::native == std::endian::little);
static_assert(std::has_unique_object_representations_v<Wire>, "padding would leak memory");

}  // namespace

Header encode(const Message& message, const Key& receiver_key) {
  return std::bit_cast<Header>(Wire{receiver_key, message.kind, message.sender, message.number,
                                    message.acknowledged, message.place.region,
                                    message.second_place.region, message.place.offset,
                                    message.second_place.offset, message.size, message.value});
}

std::optional<Message> decode(std::span<const std::byte> header, std::size_t payload_size,
                              const Key& key, std::size_t ranks) {
  Wire wire{};
  if (header.size() != sizeof wire) return std::nullopt;
  std::memcpy(&wire, header.data(), sizeof wire);
  if (wire.key != key || wire.kind > Kind::goodbye || wire.sender >= ranks) return std::nullopt;
  if (payload_size > max_chunk || payload_size != (carries_data(wire.kind) ? wire.size : 0)) {
    return std::nullopt;
  }
  return Message{wire.kind,
                 wire.sender,
                 wire.number,
                 wire.acknowledged,
                 {wire.region, wire.offset},
                 wire.size,
                 {wire.second_region, wire.second_offset},
                 wire.value};
}

}  // namespace muster::transport
