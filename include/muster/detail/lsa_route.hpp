// Where an LSA barrier's words lie, and the help that compilers need to keep them at hand.
#pragma once

#include <cstddef>
#include <cstdint>

#include "muster/detail/round.hpp"
#include "muster/detail/spin.hpp"

#include "muster/detail/prologue.hpp"

namespace muster::detail {

/// For tagged rounds: a cache line with a GIN barrier's count of them, then uint64_t[2
/// planes][members][2 rounds].
struct TagRecord {
  MUSTER_HOST_DEVICE static constexpr std::size_t bytes(std::size_t members) {
    return 128 * (1 + (members + 3) / 4);
  }
  /// The first of an item's two words.
  MUSTER_DEVICE static std::uint64_t* words(std::uint64_t* record, std::uint32_t item) {
    return reinterpret_cast<std::uint64_t*>(reinterpret_cast<std::uintptr_t>(record) + 128 +
                                            16 * std::uintptr_t{item});
  }
};

/// One barrier index, as addresses on the calling rank.
struct LsaView {
  bool valid;
  bool multimem;
  int size;
  int rank;
  int world_rank;
  int world_stride;          ///< from one member's world rank to the next one's
  std::int64_t peer_stride;  ///< bytes from one member's copy of a word to the next one's
  std::uint32_t* inbox;      ///< a slot for each member, or the multimem counter
  std::uint32_t* multicast;  ///< with multimem, the counter's multicast address
  std::uint32_t* epoch;
  std::uint32_t* note;
  Site site;
  bool is_record = false;  ///< whether this is an LsaRecord, not a handle of NCCL's
  std::uint64_t* tags = nullptr;

  // Items number the peers: the members other than this rank.
  MUSTER_HOST_DEVICE int peers() const { return size - 1; }
  MUSTER_HOST_DEVICE int member(int item) const { return item + (item >= rank ? 1 : 0); }
  MUSTER_HOST_DEVICE int world_rank_of(int item) const {
    return world_rank + (member(item) - rank) * world_stride;
  }

  /// A member's copy of one of this rank's words.
  template <class Word>
  MUSTER_HOST_DEVICE Word* on_member(int number, Word* word) const {
    return reinterpret_cast<Word*>(reinterpret_cast<std::uintptr_t>(word) +
                                   (number - rank) * peer_stride);
  }
  MUSTER_HOST_DEVICE std::uint32_t* flag_to(int item) const {
    return on_member(member(item), inbox + rank);
  }
  MUSTER_HOST_DEVICE std::uint32_t* flag_from(int item) const {
    return inbox + (multimem ? 0 : static_cast<std::uint32_t>(member(item)));
  }
};

/// Keeps the optimiser from working out ahead of a loop, and holding, what only rare paths need.
template <class Machine>
struct KeepView {
  MUSTER_DEVICE LsaView operator()(LsaView view) const {
    const std::ptrdiff_t inbox = view.inbox - view.epoch;
    view.inbox = Machine::opaque(view.epoch) + inbox;
    view.size = Machine::opaque(view.size);
    view.rank = Machine::opaque(view.rank);
    view.site.monitor = Machine::opaque(view.site.monitor);
    view.site.label.index = Machine::opaque(view.site.label.index);
    return view;
  }
};

/// Every instruction between one flag and the next adds to a barrier's time, so a thread's
/// addresses are worked out once and pinned in registers. All that is rare goes through `rare()`,
/// where a `Reload` may read the view from memory again and so free the registers that held it.
template <class Machine, class Reload = KeepView<Machine>>
class LsaRoute {
 public:
  /// What one thread polls, and where it signals.
  struct Ends {
    std::uint32_t* in;
    std::uint32_t* out;
    std::uint64_t* tag_in;
    std::uint64_t* tag_out;
    std::uint32_t mask;  ///< for what it waits for: 0 where it polls the notice, else all ones
  };

  MUSTER_DEVICE explicit LsaRoute(const LsaView& view, Reload reload = {})
      : view_(view), reload_(reload) {}

  MUSTER_DEVICE void bind(int thread) {
    thread_ = thread;
    if constexpr (Machine::keeps_addresses) {
      const Ends found = find();
      ends_ = {Machine::pin(found.in), Machine::pin(found.out), Machine::pin(found.tag_in),
               Machine::pin(found.tag_out), Machine::pin(found.mask)};
    }
  }

  MUSTER_DEVICE const LsaView& inner() const { return view_; }
  MUSTER_DEVICE LsaView rare() const { return reload_(view_); }
  MUSTER_DEVICE void turn_rare() { view_ = rare(); }
  MUSTER_DEVICE Ends ends() const { return Machine::keeps_addresses ? ends_ : find(); }

  MUSTER_DEVICE State load() const {
    if (!view_.is_record) return {Machine::load_own(view_.epoch), Round(Machine::load_own(note()))};
    const auto words = Machine::load_four(view_.epoch);
    return {words.x, Round(words.y), words.z, words.w};
  }

  /// An acquire empties the L1 cache, and a next round with no fence would wait for its state. A
  /// store of the whole sector puts that back. Precondition: no round is open.
  MUSTER_DEVICE void keep_cached(const State& state) const {
    if (view_.is_record) Machine::store_sector(view_.epoch, state.epoch, 0, state.tagged_epoch);
  }

  /// Keeps the coop's earlier reads ahead of its look at the notice, which a release would not.
  MUSTER_DEVICE void prepare_to_watch() const {
    if (ends().mask == 0) Machine::acquire_polled();
  }

  MUSTER_DEVICE int polling_lanes() const {
    return view_.peers() + (view_.site.notice != nullptr ? 1 : 0);
  }
  MUSTER_DEVICE bool is_plain(int threads) const {
    return !view_.multimem && threads >= polling_lanes();
  }

  // The rest of what session.hpp asks of a protocol.
  static constexpr bool has_lsa = true, has_network = false, tagged = false;
  MUSTER_DEVICE bool valid() const {
    return view_.valid && (!view_.multimem || Machine::has_multimem());
  }
  MUSTER_DEVICE Site site() const { return rare().site; }
  MUSTER_DEVICE NoNetwork network() const { return {}; }
  MUSTER_DEVICE bool serves(Fence /*fence*/) const { return true; }
  MUSTER_DEVICE bool needs_network(Fence /*fence*/) const { return false; }
  MUSTER_DEVICE std::uint32_t* note() const { return view_.note; }

 private:
  /// So that a warp never diverges, spare lanes repeat what the first thread does, and a team of
  /// one signals itself, through its epoch. The first spare lane polls the notice, at no cost.
  MUSTER_DEVICE Ends find() const {
    const int item = thread_ < view_.peers() ? thread_ : 0;
    const bool alone = view_.size == 1;
    const int peer = alone ? 0 : view_.member(item);
    std::uint32_t* in = view_.flag_from(item);
    std::uint32_t* out = view_.flag_to(item);
    const bool watches = view_.site.notice != nullptr && thread_ == polling_lanes() - 1;
    auto* notice = reinterpret_cast<std::uint64_t*>(view_.site.notice);
    return {watches ? reinterpret_cast<std::uint32_t*>(notice)
            : alone ? view_.epoch
                    : in,
            view_.multimem ? view_.multicast
            : alone        ? view_.epoch
                           : out,
            watches ? notice : TagRecord::words(view_.tags, peer),
            view_.on_member(peer, TagRecord::words(view_.tags, view_.rank)), watches ? 0 : ~0U};
  }

  LsaView view_;
  Reload reload_;
  int thread_ = 0;
  Ends ends_{};
};

/// What a thread of the crew waits for: the flags of the peers `first`, `first + stride` and so on.
template <class Machine, class Route>
struct LsaRoll {
  const Route& route;
  std::uint32_t epoch;
  bool acquire;
  int first;
  int stride;
  bool plain;  ///< whether the first is all
  int next = first + stride;

  MUSTER_DEVICE bool poll() {
    const std::uint32_t flag = Machine::poll(route.ends().in, acquire);
    MUSTER_ROLLED
    for (; !plain && next < route.inner().peers(); next += 2 * stride) {  // two loads in flight
      const LsaView view = route.rare();
      const int other = next + stride < view.peers() ? next + stride : next;
      const std::uint32_t one = Machine::poll(view.flag_from(next), acquire);
      const std::uint32_t two = Machine::poll(view.flag_from(other), acquire);
      if (!reached(one, epoch) || !reached(two, epoch)) {
        if (reached(one, epoch)) next = other;
        return false;
      }
    }
    return reached(flag, epoch & route.ends().mask);
  }

  MUSTER_DEVICE Account account() const { return route.inner().site.account(first == 0); }
  /// Statistics do not go to the peers to learn whose add a counter lacks.
  MUSTER_DEVICE int lacking() const {
    const LsaView view = route.rare();
    const int item = next < view.peers() ? next : first;
    if (view.multimem) return -1;
    return item < view.peers() ? view.world_rank_of(item) : Stopwatch<Machine>::nobody;
  }

  /// A counter does not say whose add it lacks, but the peers' own epochs do.
  template <class Visit>
  MUSTER_DEVICE void each(Visit visit) const {
    MUSTER_ROLLED
    for (int item = first; item < route.inner().peers(); item += stride) {
      visit(item, [&] {
        const bool come = reached(Machine::poll(route.rare().flag_from(item), acquire), epoch);
        bool suspect = true;
        if (const LsaView view = route.rare(); view.multimem) {
          suspect =
              !reached(Machine::load_relaxed(view.on_member(view.member(item), view.epoch)), epoch);
        }
        return Awaited{come, route.rare().world_rank_of(item), epoch, suspect};
      });
    }
  }
  MUSTER_DEVICE Notice* notice() const { return plain ? nullptr : route.inner().site.notice; }
  MUSTER_DEVICE Site site() const { return route.site(); }
};

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
