// The secret that a rank demands of everyone who talks to it.
#pragma once

#include <sys/random.h>

#include <array>
#include <cstdint>

#include "base/error.hpp"

namespace muster::transport {

struct Key {
  static Key random() {
    Key key;
    if (getentropy(key.words.data(), sizeof key.words) != 0) {
      throw Error(Fault::system, "cannot draw a random key: ", errno_text());
    }
    return key;
  }

  /// Takes the same time wherever the keys differ.
  bool operator==(const Key& other) const {
    return ((words[0] ^ other.words[0]) | (words[1] ^ other.words[1])) == 0;
  }

  std::array<std::uint64_t, 2> words{};
};

}  // namespace muster::transport
