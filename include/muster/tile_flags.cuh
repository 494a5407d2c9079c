// Flags between producers and consumers of tiles, within the LSA team.
#pragma once

#include <cstdint>

#include "muster/coop.cuh"
#include "muster/detail/locate.cuh"
#include "muster/flag_set.hpp"

#include "muster/detail/prologue.hpp"

namespace muster {

/// One launch's use of a FlagSet. Every launch finds all flags down, with nothing to clear and no
/// epoch to pass, so a graph can replay it.
///
///     muster::TileFlags flags(muster::Cta{}, comm, flag_set);
///     store_tile(data.peer(peer) + flags.epoch() % 2 * half);
///     flags.set(muster::Cta{}, peer, tile);
///     if (!flags.wait(muster::Cta{}, first_tile, tiles, {.sender = source})) return;
///
/// The k-th launch that opens as a producer, on any rank, pairs with the k-th that opens as a
/// consumer. So every CTA of a launch opens once, before it can return, and with the same role.
/// A CTA that waits keeps its place on the GPU: the producers it needs must be able to start.
///
/// Flags say that data has come, not that it has been read. Alternate between two buffers by
/// epoch() where each rank consumes from all that it produces for; otherwise put a barrier between
/// launches. A wait that finds a flag raised two launches ahead returns a mismatch. An add that is
/// two launches late would count for the later one, which the checked build reports: so wait for
/// all that is added, and go on after a failed wait only once it has succeeded, or after a reset.
///
/// Any coop of the CTA may make any call. Each call is collective over its coop.
class TileFlags {
  using Protocol = detail::TileFlagProtocol<detail::Gpu>;

 public:
  static constexpr int every_peer = Protocol::every_peer;
  static constexpr std::uint32_t max_count = Protocol::max_count;

  /// Collective over one coop of each CTA, or over each cluster. If it fails, so does every call.
  template <class Coop>
  MUSTER_DEVICE TileFlags(Coop coop, const DeviceComm& comm, const FlagSet& set,
                          FlagRole role = FlagRole::both)
      : protocol_(detail::locate(comm, set.storage, set.label), set.count) {
    protocol_.open(coop, detail::place_of(coop), role);
  }

  MUSTER_DEVICE bool valid() const { return protocol_.state().bits != 0; }

  /// The launch's number, from 1. It is equal in the launches that pair.
  MUSTER_DEVICE std::uint64_t epoch() const { return protocol_.state().epoch(); }

  /// Releases what the coop has written, and raises a flag of an LSA rank, or of every_peer.
  template <class Coop>
  MUSTER_DEVICE Status set(Coop coop, int peer, std::uint32_t flag) const {
    return protocol_.set(coop, peer, flag);
  }

  /// The same, but adds to the flag's count, which starts each launch at 0 and may reach max_count.
  /// In one launch, a flag is either set or added to.
  template <class Coop>
  MUSTER_DEVICE Status add(Coop coop, int peer, std::uint32_t flag,
                           std::uint32_t amount = 1) const {
    return protocol_.add(coop, peer, flag, amount);
  }

  /// Waits until each of this rank's `count` flags from `first` is set, or has counted to
  /// `options.least`, and acquires. It changes nothing, so it can be repeated.
  template <class Coop>
  MUSTER_DEVICE Status wait(Coop coop, std::uint32_t first, std::uint32_t count = 1,
                            const TileWait& options = {}) const {
    return protocol_.wait(coop, first, count, options);
  }

 private:
  Protocol protocol_;
};

}  // namespace muster

#include "muster/detail/epilogue.hpp"
