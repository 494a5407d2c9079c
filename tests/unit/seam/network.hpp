// One rank's end of the Fabric, as the protocols' Network.
#pragma once

#include <array>
#include <cstdint>
#include <stdexcept>
#include <vector>

#include "muster/detail/gin_schedule.hpp"
#include "muster/detail/round.hpp"
#include "muster/detail/spin.hpp"
#include "seam/fabric.hpp"
#include "seam/machine.hpp"

namespace muster::seam {

struct Signal {
  std::uint32_t count;
  std::array<std::uint32_t, 2> shadow;
};

/// By rank, context and number.
using SignalTable = std::vector<std::vector<std::vector<Signal>>>;

/// A window: where each rank's copy starts.
using Window = std::vector<char*>;

/// Throws where a GPU would run out of bounds or post to a rank that GIN does not reach.
class Network {
 public:
  Network(Fabric& fabric, SignalTable& signals, detail::Members connected, bool strong_signals)
      : fabric_(fabric), signals_(signals), connected_(connected), strong_(strong_signals) {}

  bool usable() const { return !signals_.front().empty(); }
  bool strong_signals() const { return strong_; }
  detail::Members connected() const { return connected_; }

  struct Channel;
  Channel channel(int context) const;

  detail::Mark mark(int context, int world_rank) const {
    return {true, {fabric_.posted(), name(route(context, world_rank))}};
  }

  bool flush(int context, int world_rank, const detail::Deadline<Cpu>& deadline,
             detail::Mark since) const {
    if (!since.taken) since = mark(context, world_rank);
    if (since.words[1] != name(route(context, world_rank)))
      throw std::logic_error("another route's mark");
    while (!fabric_.flushed(route(context, world_rank), since.words[0])) {
      if (deadline.passed()) return false;
      Cpu::pause();
    }
    return true;
  }

  /// weak_backend_test.cpp has a network that does.
  static bool flushes_whole_contexts() { return false; }
  static Status flush_context(int /*context*/, const detail::Deadline<Cpu>& /*deadline*/) {
    throw std::logic_error("this network flushes each peer");
  }

 private:
  int rank() const { return connected_.world_rank(connected_.rank); }

  Route route(int context, int world_rank) const {
    if ((world_rank - rank()) % connected_.stride != 0) throw std::out_of_range("not connected");
    return {rank(), world_rank, context};
  }

  static std::uint64_t name(Route route) { return std::uint64_t(route.context) << 32 | route.to; }

  Signal& find(int world_rank, int context, std::uint32_t signal) const {
    return signals_.at(world_rank).at(context).at(signal);
  }

  Fabric& fabric_;
  SignalTable& signals_;
  detail::Members connected_;
  bool strong_;
};

struct Network::Channel {
  struct Signal {
    const std::uint32_t* count;

    /// It wraps at 2^31, as on EFA.
    std::uint32_t poll(bool acquire) const { return Cpu::poll(count, acquire) % (1U << 31); }
  };

  Network network;
  int context;

  void signal(int world_rank, std::uint32_t signal) const {
    network.fabric_.signal(network.route(context, world_rank),
                           network.find(world_rank, context, signal).count);
  }

  template <class Word>
  void put(int world_rank, void* window, std::size_t offset, Word word) const {
    char* start = static_cast<Window*>(window)->at(world_rank);
    network.fabric_.put_word(network.route(context, world_rank),
                             reinterpret_cast<Word*>(start + offset), word);
  }

  static std::uint32_t warm_up() { return 0; }

  Signal find(std::uint32_t signal) const {
    return {&network.find(network.rank(), context, signal).count};
  }

  std::uint32_t* shadow(std::uint32_t signal) const {
    return network.find(network.rank(), context, signal).shadow.data();
  }
};

inline Network::Channel Network::channel(int context) const { return {*this, context}; }

}  // namespace muster::seam
