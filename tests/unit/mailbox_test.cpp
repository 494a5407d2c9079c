// Mailboxes and packets on CPU threads, where a value's pieces can be made to arrive apart.
#include <gmock/gmock.h>

#include <array>
#include <cstring>
#include <functional>
#include <mutex>
#include <numeric>
#include <thread>
#include <vector>

#include "muster/detail/mailbox_protocol.hpp"
#include "reports.hpp"
#include "seam/hidden_lock.hpp"
#include "seam/symmetric.hpp"

namespace muster::seam {
namespace {

using detail::Halves;
using detail::Pieces;
using detail::Refusal;
using testing::ElementsAre;

/// Now and then it lets the readers run between two stores.
struct TearingCpu : Cpu {
  /// Stores either word first.
  static void store_pair(std::uint64_t* words, std::uint64_t first, std::uint64_t second) {
    const bool reverse = stores() % 3 == 0;
    store_relaxed(words + reverse, reverse ? second : first);
    dawdle();
    store_relaxed(words + !reverse, reverse ? first : second);
  }

  static void load_wide(const std::uint64_t* words, std::uint64_t& first, std::uint64_t& second) {
    const HiddenLock lock(wide_mutex);
    load_pair(words, first, second);
  }
  static void store_wide(std::uint64_t* words, std::uint64_t first, std::uint64_t second) {
    {
      const HiddenLock lock(wide_mutex);
      Cpu::store_pair(words, first, second);
    }
    dawdle();
  }

  static void acquire_polled() { ADD_FAILURE() << "a mailbox needs no fence"; }
  static void fence() { ADD_FAILURE() << "a mailbox needs no fence"; }

 private:
  static inline std::mutex wide_mutex;

  static unsigned& stores() {
    thread_local unsigned count = 0;
    return count;
  }
  static void dawdle() {
    if (++stores() % 7 == 0) std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
};

template <std::size_t size>
using Bytes = std::array<unsigned char, size>;

constexpr std::uint32_t count = 3;  // odd, so that a plane of narrow pieces needs padding
constexpr Timeout at_once = Timeout::nanoseconds(0);

/// One type of each for all tests, so that a format's protocol is compiled once.
template <class Format>
using Compose = std::function<typename Format::Value(int)>;

template <class Format>
struct Collect {
  std::vector<typename Format::Value> values;

  void operator()(int rank, const typename Format::Value& value) {
    EXPECT_EQ(rank, std::ssize(values)) << "a rank was visited twice, or out of order";
    values.push_back(value);
  }
};

template <class Format>
class Ranks : public SymmetricStorage {
 public:
  explicit Ranks(int size, std::uint32_t first_state = 0)
      : SymmetricStorage(size, detail::mailbox_bytes(Format{}, count, size)) {
    const std::uint32_t states[count] = {first_state, first_state, first_state};
    for (int rank = 0; rank < size; ++rank) {
      char* end = copies(0).of(rank) + detail::mailbox_bytes(Format{}, count, size);
      std::memcpy(end - sizeof states, states, sizeof states);
    }
  }

  detail::MailboxProtocol<TearingCpu, Format> box(int rank, std::uint32_t index = 1) {
    return {copies(rank), count, index};
  }
};

/// Some values are all zeros, all ones, or in every word the flag of a round to come.
template <class Format>
typename Format::Value value_of(int sender, int receiver, int round) {
  std::array<std::uint32_t, (sizeof(typename Format::Value) + 3) / 4> words{};
  std::uint32_t mixed = (sender * 100 + receiver) * 1000 + round;
  for (std::uint32_t& word : words) {
    mixed = mixed * 2654435761U + 1;
    word = std::array{mixed, 0U, mixed, ~0U, 2U * round + 5}[(round + sender) % 5];
  }
  typename Format::Value value;
  std::memcpy(&value, words.data(), sizeof value);
  return value;
}

template <class Format>
Compose<Format> letters(int sender, int round = 0) {
  return [=](int receiver) { return value_of<Format>(sender, receiver, round); };
}

template <class Format>
void expect_letters(const Collect<Format>& got, int size, int receiver, int round = 0) {
  ASSERT_EQ(std::ssize(got.values), size);
  for (int sender = 0; sender < size; ++sender) {
    ASSERT_TRUE(got.values[sender] == value_of<Format>(sender, receiver, round))
        << "from " << sender << " to " << receiver << " of " << size << " in round " << round;
  }
}

template <class Format>
void expect_rounds(int size, int rounds, std::uint32_t first_state = 0, int boxes = 1) {
  Ranks<Format> ranks(size, first_state);
  const auto play = [&](int rank, int index) {
    for (int round = 7 * index; round < 7 * index + rounds; ++round) {
      auto box = ranks.box(rank, index);
      Collect<Format> got;
      if (round % size == rank) std::this_thread::sleep_for(std::chrono::microseconds(50));
      if (round % 3 == 0) {
        ASSERT_TRUE(box.send(letters<Format>(rank, round)) && box.receive(got, {}));
      } else {
        ASSERT_TRUE(box.exchange(letters<Format>(rank, round), got, {}));
      }
      expect_letters(got, size, rank, round);
      Cpu::end_of_step();
    }
  };
  std::vector<std::jthread> threads;
  threads.reserve(static_cast<std::size_t>(size) * boxes);
  for (int thread = 0; thread < size * boxes; ++thread) {
    threads.emplace_back(play, thread % size, thread / size);
  }
}

/// Between them: a narrow piece alone and after wide ones, a part-filled piece, and each batch.
template <class Format>
using EachFormat = testing::Test;
using Formats = testing::Types<Halves, Pieces<Bytes<1>>, Pieces<Bytes<18>>, Pieces<Bytes<52>>>;
TYPED_TEST_SUITE(EachFormat, Formats, );

TYPED_TEST(EachFormat, EveryRankGetsWhatEachMeantForItWholeAndOfItsRound) {
  for (int size = 1; size <= 9; ++size) expect_rounds<TypeParam>(size, 20);
  expect_rounds<TypeParam>(2, 100, 0, count);
}

TYPED_TEST(EachFormat, RoundsStayApartWhenTheCountWraps) {
  expect_rounds<TypeParam>(3, 20, 0xFFFFFFF0);
}

TYPED_TEST(EachFormat, ARetryVisitsEachRankOnce) {
  for (const int size : {2, 3, 5, 9, 11}) {
    for (const int late : {0, size - 1}) {
      Ranks<TypeParam> ranks(size);
      const int waiter = size - 1 - late;
      Collect<TypeParam> got;
      for (int rank = 0; rank < size; ++rank) {
        if (rank == late || rank == waiter) continue;
        ASSERT_TRUE(ranks.box(rank).send(letters<TypeParam>(rank)));
      }
      const Status blames_late(StatusCode::timed_out, 100 + late);
      EXPECT_EQ(ranks.box(waiter).exchange(letters<TypeParam>(waiter), got, at_once), blames_late);
      EXPECT_EQ(ranks.box(waiter).receive(got, at_once), blames_late);
      EXPECT_TRUE(got.values.empty());
      ASSERT_TRUE(ranks.box(late).send(letters<TypeParam>(late)));
      ASSERT_TRUE(ranks.box(waiter).receive(got, {}));
      expect_letters(got, size, waiter);
    }
  }
}

/// A format, with its type erased so that every size is cheap to compile.
struct Codec {
  std::size_t bytes;
  std::size_t row_bytes;
  std::function<void(detail::Slot, std::uint32_t flag, const Bytes<52>&)> store;
  std::function<bool(detail::Slot, std::uint32_t flag, Bytes<52>&)> load;
};

/// With fewer `bytes` than it has room for, it is what the C ABI uses.
template <std::size_t room>
Codec codec(std::size_t bytes = room) {
  const Pieces<Bytes<room>> format{static_cast<std::uint32_t>(bytes + 3) / 4};
  return {bytes, format.row_bytes(count),
          [=](detail::Slot slot, std::uint32_t flag, const Bytes<52>& from) {
            Bytes<room> value{};
            std::memcpy(value.data(), from.data(), bytes);
            format.template store<TearingCpu>(slot, flag, value);
          },
          [=](detail::Slot slot, std::uint32_t flag, Bytes<52>& to) {
            const auto letter = format.template load<TearingCpu>(slot);
            std::memcpy(to.data(), letter.value().data(), bytes);
            return letter.difference(flag) == 0;
          }};
}

detail::Slot slot(std::vector<std::uint64_t>& row, std::uint32_t index = 1) {
  return {reinterpret_cast<char*>(row.data()) + std::size_t{16} * index, count, index};
}

std::vector<Codec> codecs() {
  std::vector<Codec> all{codec<1>(),  codec<4>(),  codec<7>(),  codec<12>(),
                         codec<13>(), codec<24>(), codec<37>(), codec<48>()};
  for (std::size_t bytes = 1; bytes <= 52; ++bytes) all.push_back(codec<52>(bytes));
  return all;
}

TEST(Packets, EverySizeKeepsToItsRowAndApartFromItsNeighbours) {
  for (const Codec& codec : codecs()) {
    ASSERT_EQ(codec.row_bytes % 16, 0U);
    std::vector<std::uint64_t> row(codec.row_bytes / 8 + 2);
    std::array<Bytes<52>, count> sent{};
    for (std::uint32_t index = 0; index < count; ++index) {
      std::iota(sent[index].begin(), sent[index].begin() + codec.bytes, 1 + 60 * index);
      codec.store(slot(row, index), 9, sent[index]);
    }
    for (std::uint32_t index = 0; index < count; ++index) {
      Bytes<52> got{};
      EXPECT_TRUE(codec.load(slot(row, index), 9, got)) << codec.bytes;
      EXPECT_EQ(got, sent[index]);
    }
    EXPECT_EQ(row[row.size() - 2] | row.back(), 0U) << codec.bytes;
  }
}

TEST(Packets, OneThatLacksAnyPieceHasNotComeEvenIfItsDataLooksLikeTheFlag) {
  constexpr std::uint32_t flag = 0x05050505;
  Bytes<52> value;
  value.fill(5);
  for (const Codec& codec : codecs()) {
    std::vector<std::uint64_t> old(codec.row_bytes / 8);
    std::vector<std::uint64_t> fresh = old;
    codec.store(slot(old), flag - 4, value);
    codec.store(slot(fresh), flag, value);
    std::size_t pieces = 0;
    for (std::size_t word = 0; word < old.size(); ++word) {
      if (old[word] == fresh[word]) continue;
      ++pieces;
      std::vector<std::uint64_t> partial = fresh;
      partial[word] = old[word];
      Bytes<52> got;
      EXPECT_FALSE(codec.load(slot(partial), flag, got)) << codec.bytes << " bytes, word " << word;
    }
    EXPECT_EQ(pieces, (codec.bytes + 11) / 12);
  }
}

TEST(Mailbox, ServesTeamsOfManyBatches) {
  expect_rounds<Halves>(15, 20);
  expect_rounds<Halves>(72, 3);
}

TEST(Mailbox, ATimedOutRoundNamesTheLateRankAndCanBeResumedByALaterSession) {
  Ranks<Halves> ranks(3);
  Collect<Halves> got;
  ASSERT_TRUE(ranks.box(0).send(letters<Halves>(0)));
  ASSERT_TRUE(ranks.box(2).send(letters<Halves>(2)));
  EXPECT_EQ(ranks.box(0).receive(got, Timeout::milliseconds(1)),
            Status(StatusCode::timed_out, 101));
  EXPECT_EQ(cause_of(ranks.box(0).send(letters<Halves>(9)), ranks.monitor(0)), Refusal::round_open);
  ASSERT_TRUE(ranks.box(1).send(letters<Halves>(1)));
  ASSERT_TRUE(ranks.box(0).receive(got, {}));
  expect_letters(got, 3, 0);
  EXPECT_FALSE(ranks.box(0).in_round());
}

TEST(Mailbox, AnObjectWaitsAfterAnotherHasUsedItsMailbox) {
  Ranks<Halves> ranks(2);
  auto outer = ranks.box(0);
  auto helper = ranks.box(0);
  auto peer = ranks.box(1);
  Collect<Halves> first, second, third;
  ASSERT_TRUE(helper.send(letters<Halves>(0)) && peer.send(letters<Halves>(1)) &&
              helper.receive(first, {}) && peer.receive(second, {}));
  ASSERT_TRUE(outer.send(letters<Halves>(0, 1)));
  EXPECT_EQ(outer.receive(third, at_once), Status(StatusCode::timed_out, 101));
}

TEST(Mailbox, AWaitWithNoTimeoutAnswersTheRollCallAndEndsOnAbort) {
  Ranks<Halves> ranks(2);
  auto box = ranks.box(0);
  Collect<Halves> got;
  ASSERT_TRUE(box.send(letters<Halves>(0)));
  EXPECT_THAT(named_in_roll_call(ranks.monitor(0), [&] { return box.receive(got, {}); }),
              ElementsAre(101));
  EXPECT_EQ(box.send(letters<Halves>(0)), StatusCode::aborted);
}

TEST(Mailbox, CallsOutOfRangeOrOutOfTurnAreRefusedWithTheirCause) {
  Ranks<Halves> ranks(2);
  Collect<Halves> got;
  const auto send = [&](const detail::Copies& copies, std::uint32_t index) {
    detail::MailboxProtocol<TearingCpu> box(copies, count, index);
    return cause_of(box.send(letters<Halves>(0)), ranks.monitor(0));
  };
  EXPECT_EQ(cause_of(ranks.box(0).receive(got, {}), ranks.monitor(0)), Refusal::no_round);
  detail::Copies copies = ranks.copies(0);
  EXPECT_EQ(send(copies, count), Refusal::mailbox);
  copies.first += 8;
  EXPECT_EQ(send(copies, 1), Refusal::address);
  copies.first = nullptr;
  EXPECT_EQ(send(copies, 1), Refusal::address);
}

}  // namespace
}  // namespace muster::seam
