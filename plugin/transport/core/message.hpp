// What ranks say to each other.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "network/key.hpp"

namespace muster::transport {

/// How many messages a rank may have sent to one peer that have not yet taken effect there.
inline constexpr std::uint64_t window = 64;

/// Ranks register regions together, so a region has the same number on all of them. The first is 1.
using RegionId = std::uint32_t;

struct Place {
  bool operator==(const Place&) const = default;

  RegionId region = 0;
  std::uint64_t offset = 0;
};

enum class Kind : std::uint32_t {
  ack,         ///< only `acknowledged`; it has no number and needs no room in the window
  hello,       ///< the first message, which shows that the path works
  announce,    ///< the sender has registered `size` bytes as `place.region`; `value` is 0 if not
  put,         ///< write the payload at `place`
  put_signal,  ///< that, and then add `value` to the word at `second_place`
  get,         ///< send `size` bytes from `place` to the sender's `second_place`
  reply,       ///< like put, for a get
  last_reply,  ///< that, and the oldest get is complete
  goodbye,     ///< the sender is closing
};

constexpr bool carries_data(Kind kind) {
  return kind == Kind::put || kind == Kind::put_signal || kind == Kind::reply ||
         kind == Kind::last_reply;
}

struct Message {
  bool operator==(const Message&) const = default;

  Kind kind = Kind::ack;
  std::uint32_t sender = 0;
  std::uint64_t number = 0;        ///< counts from 0 for each sender and receiver
  std::uint64_t acknowledged = 0;  ///< how many of the receiver's messages have taken effect
  Place place;
  std::uint64_t size = 0;
  Place second_place;
  std::uint64_t value = 0;
};

using Header = std::array<std::byte, 80>;

Header encode(const Message& message, const Key& receiver_key);

/// Returns nothing unless this is a well-formed message from one of `ranks` ranks that has the key.
std::optional<Message> decode(std::span<const std::byte> header, std::size_t payload_size,
                              const Key& key, std::size_t ranks);

}  // namespace muster::transport
