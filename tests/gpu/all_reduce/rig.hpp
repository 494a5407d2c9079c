// What every all-reduce test sets up on each rank.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "muster/all_reduce.hpp"
#include "support/ranks.hpp"

namespace muster::test {

/// Most tests use so many ranks, which LSA teams of one and of two divide.
inline constexpr int ranks = 4;
inline constexpr std::size_t mib = 1 << 20;

/// A test that goes wrong should fail, not hang.
inline AllReduceOptions patient(std::size_t launch_bytes = mib, int max_ctas = 0) {
  AllReduceOptions options;
  options.timeout = Timeout::seconds(5);
  options.launch_bytes = launch_bytes;
  options.max_ctas = max_ctas;
  return options;
}

inline AllReduceOptions impatient(Timeout timeout) {
  AllReduceOptions options = patient();
  options.timeout = timeout;
  return options;
}

/// Where an array lies.
struct Spot {
  bool symmetric = false;
  std::size_t shift = 0;  ///< in elements, from an aligned address

  bool is_pullable() const { return symmetric && shift == 0; }
};

struct Layout {
  Spot input;
  std::optional<Spot> output;  ///< none in place

  /// What the manual says that each algorithm needs.
  bool admits(Algorithm algorithm) const {
    if (algorithm == Algorithm::pull_two_shot) return input.is_pullable();
    if (algorithm == Algorithm::pull_one_shot) return input.is_pullable() && output;
    if (algorithm != Algorithm::direct && algorithm != Algorithm::multimem) return true;
    return input.is_pullable() && output.value_or(input).is_pullable();
  }

  std::string describe(AllReduceChoice choice) const {
    const auto name = [](Spot spot) {
      return (spot.symmetric ? "symmetric + " : "ordinary + ") + std::to_string(spot.shift);
    };
    return "algorithm " + std::to_string(static_cast<int>(choice.algorithm)) + " on " +
           std::to_string(choice.ctas) + " CTAs, from " + name(input) +
           (output ? " to " + name(*output) : " in place");
  }
};

inline constexpr Spot ordinary{false};
inline constexpr Spot symmetric{true};

/// Making and destroying are collective. Freeing waits for the device, so a rank that made a second
/// one at once would hold up the others: use one for each run_ranks.
class Rig {
 public:
  /// Each kind of memory holds so many arrays, each in a lane of its own.
  static constexpr int lanes = 5;

  Rig(const Rank& owner, std::size_t array_bytes, const AllReduceOptions& options = patient(),
      const Config& config = {})
      : rank(owner),
        comm(rank.nccl, config),
        reduce(comm, options),
        lane_bytes_((array_bytes / margin + 3) * margin),
        buffer_(comm.allocate<char>(lanes * lane_bytes_)) {
    void* memory = nullptr;
    check(cudaMalloc(&memory, lanes * lane_bytes_));
    ordinary_.reset(static_cast<char*>(memory));
    rank.finish();
  }
  ~Rig() { rank.finish(); }
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;

  bool has_teams() const { return comm.lsa_size() < comm.size(); }

  /// Those that serve this topology.
  std::vector<Algorithm> algorithms() const {
    if (has_teams()) return {Algorithm::hierarchical};
    std::vector<Algorithm> list{Algorithm::one_shot,      Algorithm::two_shot,
                                Algorithm::staged,        Algorithm::pull_one_shot,
                                Algorithm::pull_two_shot, Algorithm::direct};
    if (comm.device().has_multimem()) list.push_back(Algorithm::multimem);
    return list;
  }

  /// Ordinary memory may be aligned differently on each rank.
  std::vector<Layout> layouts() const {
    const auto own = static_cast<std::size_t>(rank.rank);
    const Spot crooked{false, own % 8};
    return {{ordinary, ordinary},   {crooked, Spot{false, (3 * own + 1) % 8}},
            {crooked, {}},          {ordinary, symmetric},
            {symmetric, symmetric}, {symmetric, {}},
            {symmetric, crooked},   {{true, 1}, Spot{true, 3}}};
  }

  /// Calls `action(layout, choice)` for each layout with each algorithm that admits it.
  template <class Action>
  void in_every_way(int ctas, Action action) const {
    for (const Layout& layout : layouts()) {
      for (const Algorithm algorithm : algorithms()) {
        if (!layout.admits(algorithm)) continue;
        const AllReduceChoice choice{algorithm, ctas};
        SCOPED_TRACE(layout.describe(choice));
        action(layout, choice);
      }
    }
  }

  template <class T>
  T* at(int lane, Spot spot) const {
    char* memory = spot.symmetric ? buffer_.data() : ordinary_.get();
    return reinterpret_cast<T*>(memory + lane * lane_bytes_ + margin) + spot.shift;
  }

  void expect_ok() const { EXPECT_EQ(reduce.status().bits(), 0U) << comm.status().message; }

  /// Collective.
  void reset() const {
    rank.finish();
    comm.reset();
    rank.finish();
    expect_ok();
  }

  const Rank& rank;
  Comm comm;
  AllReduce reduce;

 private:
  static constexpr std::size_t margin = 256;

  std::size_t lane_bytes_;
  Buffer<char> buffer_;
  std::unique_ptr<char, cudaError_t (*)(void*)> ordinary_{nullptr, cudaFree};
};

/// Values on the device, between guards.
template <class T>
class Guarded {
 public:
  Guarded(const Rig& rig, int lane, Spot spot, const std::vector<T>& values)
      : rank_(rig.rank), data_(rig.at<T>(lane, spot)), count_(values.size()) {
    std::vector<char> bytes(count_ * sizeof(T) + 2 * guard, filler());
    std::copy_n(reinterpret_cast<const char*>(values.data()), count_ * sizeof(T), &bytes[guard]);
    check(cudaMemcpyAsync(start(), bytes.data(), bytes.size(), cudaMemcpyDefault, rank_.stream));
    check(cudaStreamSynchronize(rank_.stream));
  }

  T* data() const { return data_; }

  /// Expects the guards to be intact.
  std::vector<T> read() const {
    const std::vector<char> bytes = rank_.read(start(), count_ * sizeof(T) + 2 * guard);
    EXPECT_EQ(std::count(bytes.begin(), bytes.begin() + guard, filler()), guard) << "before it";
    EXPECT_EQ(std::count(bytes.end() - guard, bytes.end(), filler()), guard) << "after it";
    std::vector<T> values(count_);
    std::copy_n(&bytes[guard], count_ * sizeof(T), reinterpret_cast<char*>(values.data()));
    return values;
  }

 private:
  static constexpr std::ptrdiff_t guard = 64;

  char* start() const { return reinterpret_cast<char*>(data_) - guard; }
  char filler() const { return static_cast<char>(0xA0 + rank_.rank); }

  const Rank& rank_;
  T* data_;
  std::size_t count_;
};

template <class T>
testing::AssertionResult same_bits(const std::vector<T>& found, const std::vector<T>& expected) {
  if (found.size() != expected.size()) return testing::AssertionFailure() << "the counts differ";
  const auto bytes = std::as_bytes(std::span(found));
  const auto wanted = std::as_bytes(std::span(expected));
  if (found.empty() || std::memcmp(bytes.data(), wanted.data(), bytes.size()) == 0) {
    return testing::AssertionSuccess();
  }
  const auto [wrong, right] = std::mismatch(bytes.begin(), bytes.end(), wanted.begin());
  return testing::AssertionFailure()
         << "element " << (wrong - bytes.begin()) / sizeof(T) << " of " << found.size()
         << " has the byte " << static_cast<int>(*wrong) << " for " << static_cast<int>(*right);
}

/// Collective: runs `enqueue(input, output)`, which must succeed and leave an input that lies apart
/// as it was. Returns the output.
template <class T, class Enqueue>
std::vector<T> output_of(const Rig& rig, const std::vector<T>& values, const Layout& layout,
                         Enqueue enqueue) {
  const Guarded<T> input(rig, 0, layout.input, values);
  const Guarded<T> output = layout.output ? Guarded<T>(rig, 1, *layout.output, values) : input;
  rig.rank.finish();
  enqueue(input.data(), output.data());
  rig.rank.finish();
  rig.expect_ok();
  if (layout.output) {
    EXPECT_TRUE(same_bits(input.read(), values)) << "the input has changed";
  }
  return output.read();
}

/// A sum of floats that differs with `number`, and whose result any order of adding gives.
class Sum {
 public:
  /// Collective. Its arrays take the lanes 2 * `pair` and the next.
  Sum(const Rig& rig, std::size_t count, Spot spot, int number = 1, int pair = 0)
      : rig_(rig),
        count_(count),
        total_(rig.rank.size * (rig.rank.size - 1 + 2 * number) / 2.0F),
        input_(rig, 2 * pair, spot, std::vector<float>(count, rig.rank.rank + number)),
        output_(rig, 2 * pair + 1, spot, std::vector<float>(count, -1)) {
    rig.rank.finish();
  }

  void enqueue(const AllReduce& reduce, cudaStream_t stream, Algorithm algorithm = {}) const {
    reduce(stream, input_.data(), output_.data(), count_, Op::sum, {algorithm, 0});
  }
  void enqueue(Algorithm algorithm = {}) const {
    enqueue(rig_.reduce, rig_.rank.stream, algorithm);
  }

  float* input() const { return input_.data(); }

  testing::AssertionResult is_right() const {
    return same_bits(output_.read(), std::vector<float>(count_, total_));
  }

  /// Collective.
  void expect_right() const {
    rig_.rank.finish();
    rig_.expect_ok();
    EXPECT_TRUE(is_right());
  }

 private:
  const Rig& rig_;
  std::size_t count_;
  float total_;
  Guarded<float> input_;
  Guarded<float> output_;
};

}  // namespace muster::test
