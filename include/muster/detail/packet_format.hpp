// How a value travels together with its flag. Every word that is written whole holds a copy of the
// flag, so whoever sees the flag has the data too, with no fence and no value set aside for
// "empty".
//
// A Format lays out one sender's row of `count` packets, so that neighbouring threads touch
// neighbouring addresses. It supplies:
//
//   Value, and Letter: what one poll finds, with difference(flag), 0 if it has come, and value()
//   batch                                 how many letters a thread can keep at once
//   size_t row_bytes(count)
//   store<Machine>(slot, flag, value), Letter load<Machine>(slot)
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "muster/detail/prologue.hpp"

namespace muster::detail {

/// One packet of a row.
struct Slot {
  char* start;
  std::uint32_t count;
  std::uint32_t index;

  /// A row is planes of 16 bytes for each packet. The last may have 8.
  MUSTER_DEVICE std::uint64_t* piece(std::uint32_t plane, std::size_t bytes = 16) const {
    return reinterpret_cast<std::uint64_t*>(
        start + (std::size_t{16} * count * plane - (16 - bytes) * index));
  }
};

MUSTER_HOST_DEVICE constexpr std::uint64_t join_words(std::uint32_t low, std::uint32_t high) {
  return std::uint64_t{high} << 32 | low;
}
MUSTER_HOST_DEVICE constexpr std::uint32_t high_word(std::uint64_t pair) { return pair >> 32; }

/// A Mailbox's: two 64-bit words, each with half of the value.
struct Halves {
  using Value = std::uint64_t;
  static constexpr int batch = 8;

  struct Letter {
    std::uint64_t words[2];

    MUSTER_DEVICE std::uint32_t difference(std::uint32_t flag) const {
      return (high_word(words[0]) ^ flag) | (high_word(words[1]) ^ flag);
    }
    MUSTER_DEVICE Value value() const { return join_words(words[0], words[1]); }
  };

  MUSTER_HOST_DEVICE static constexpr std::size_t row_bytes(std::uint32_t count) {
    return std::size_t{16} * count;
  }
  template <class Machine>
  MUSTER_DEVICE static void store(Slot slot, std::uint32_t flag, Value value) {
    Machine::store_pair(slot.piece(0), join_words(value, flag), join_words(high_word(value), flag));
  }
  template <class Machine>
  MUSTER_DEVICE static Letter load(Slot slot) {
    Letter letter;
    Machine::load_pair(slot.piece(0), letter.words[0], letter.words[1]);
    return letter;
  }
};

/// So that a thread keeps at most 48 registers of them.
MUSTER_HOST_DEVICE constexpr int batch_of(std::size_t bytes) {
  return bytes <= 16 ? 8 : bytes <= 36 ? 4 : bytes <= 72 ? 2 : 1;
}

/// Any type, as 32-bit words: three and the flag in each 128-bit atomic piece. A single word that
/// is left over takes a 64-bit piece.
template <class T, int letters = batch_of(sizeof(T))>
struct Pieces {
  static_assert(std::is_trivially_copyable_v<T> && std::is_default_constructible_v<T>,
                "A packet is copied as bytes into a new value");

  using Value = T;
  static constexpr int batch = letters;
  static constexpr std::uint32_t planes = (sizeof(T) + 11) / 12;

  std::uint32_t words = (sizeof(T) + 3) / 4;  ///< how many of its first words travel

  struct Letter {
    std::uint32_t data[3 * planes];
    std::uint32_t flags[planes];

    MUSTER_DEVICE std::uint32_t difference(std::uint32_t flag) const {
      std::uint32_t bits = 0;
      MUSTER_UNROLLED
      for (const std::uint32_t found : flags) bits |= found ^ flag;
      return bits;
    }
    MUSTER_DEVICE T value() const {
      T copy;
      __builtin_memcpy(static_cast<void*>(&copy), data, sizeof copy);
      return copy;
    }
  };

  MUSTER_HOST_DEVICE constexpr std::size_t row_bytes(std::uint32_t count) const {
    const std::size_t narrow = words % 3 == 1 ? (std::size_t{count} + 1) / 2 : 0;
    return 16 * (std::size_t{count} * ((words + 1) / 3) + narrow);
  }

  template <class Machine>
  MUSTER_DEVICE void store(Slot slot, std::uint32_t flag, const T& value) const {
    std::uint32_t data[3 * planes] = {};
    __builtin_memcpy(data, &value, sizeof value);
    MUSTER_UNROLLED
    for (std::uint32_t plane = 0; plane < planes; ++plane) {
      const std::uint32_t* from = data + 3 * plane;
      if (3 * plane + 1 < words) {
        Machine::store_wide(slot.piece(plane), join_words(from[0], from[1]),
                            join_words(from[2], flag));
      } else if (3 * plane < words) {
        Machine::store_relaxed(slot.piece(plane, 8), join_words(from[0], flag));
      }
    }
  }

  template <class Machine>
  MUSTER_DEVICE Letter load(Slot slot) const {
    Letter letter{};
    MUSTER_UNROLLED
    for (std::uint32_t plane = 0; plane < planes; ++plane) {
      std::uint64_t low = 0;
      std::uint64_t high = join_words(0, letter.flags[0]);
      if (3 * plane + 1 < words) {
        Machine::load_wide(slot.piece(plane), low, high);
      } else if (3 * plane < words) {
        low = high = Machine::load_relaxed(slot.piece(plane, 8));
      }
      letter.data[3 * plane] = low;
      letter.data[3 * plane + 1] = high_word(low);
      letter.data[3 * plane + 2] = high;
      letter.flags[plane] = high_word(high);
    }
    return letter;
  }
};

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
