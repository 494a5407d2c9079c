// Coops: the threads that act together in a call.
//
// Every thread of a coop makes each call, with equal arguments. Threads are numbered as the
// hardware numbers them, x first, so a coop is right in a block of any shape. Each coop has:
//
//   int rank()        the calling thread's position, from 0
//   int size()        the number of threads
//   void sync()       waits for them all, and orders their memory accesses among them
//   bool any(vote)    sync(), and whether any thread voted true
//   bool valid()      whether the coop lies within the block and holds the calling thread;
//                     the others require it, and a session checks it
#pragma once

#include <cstdint>
#include <type_traits>

#include "muster/detail/crew.hpp"
#include "muster/detail/ptx.cuh"
#include "muster/detail/tally.hpp"

#include "muster/detail/prologue.hpp"

namespace muster {

/// The whole block. Uses the barrier of __syncthreads().
struct Cta {
  MUSTER_DEVICE int rank() const {
    return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  }
  MUSTER_DEVICE int size() const { return blockDim.x * blockDim.y * blockDim.z; }
  MUSTER_DEVICE void sync() const { __syncthreads(); }
  MUSTER_DEVICE bool any(bool vote) const { return __syncthreads_or(vote) != 0; }
  MUSTER_DEVICE bool valid() const { return true; }
};

/// The calling thread alone.
struct Thread {
  MUSTER_DEVICE int rank() const { return 0; }
  MUSTER_DEVICE int size() const { return 1; }
  MUSTER_DEVICE void sync() const {}
  MUSTER_DEVICE bool any(bool vote) const { return vote; }
  MUSTER_DEVICE bool valid() const { return true; }
};

/// The calling thread's warp. A block's last warp may have fewer than 32 threads.
struct Warp {
  MUSTER_DEVICE int rank() const { return Cta{}.rank() & 31; }
  MUSTER_DEVICE int size() const { return min(32, Cta{}.size() - (Cta{}.rank() & ~31)); }
  // A full mask is right in a partial warp too: lanes that do not exist count as exited.
  MUSTER_DEVICE void sync() const { __syncwarp(); }
  MUSTER_DEVICE bool any(bool vote) const {
    sync();
    return __any_sync(~0U, vote) != 0;
  }
  MUSTER_DEVICE bool valid() const { return true; }
};

/// The lanes of the calling thread's warp whose bits are set in `mask`.
struct Lanes {
  std::uint32_t mask;

  MUSTER_DEVICE int rank() const { return __popc(mask & ((1U << Warp{}.rank()) - 1)); }
  MUSTER_DEVICE int size() const { return __popc(mask); }
  MUSTER_DEVICE void sync() const { __syncwarp(mask); }
  MUSTER_DEVICE bool any(bool vote) const {
    sync();
    return __any_sync(mask, vote) != 0;
  }
  MUSTER_DEVICE bool valid() const {
    return (mask >> Warp{}.rank() & 1) != 0 && mask >> (Warp{}.size() - 1) <= 1;
  }
};

/// `warps` consecutive warps, from `first_warp`. It uses the hardware barrier `1 + id`, as NCCL's
/// span does, so spans that act at the same time need different ids, from 0 to max_id.
struct WarpSpan {
  static constexpr int max_id = 14;

  int first_warp;
  int warps;
  int id;

  MUSTER_DEVICE int rank() const { return Cta{}.rank() - 32 * first_warp; }
  MUSTER_DEVICE int size() const { return min(32 * warps, Cta{}.size() - 32 * first_warp); }
  MUSTER_DEVICE void sync() const { detail::named_barrier_sync(1 + id, 32 * warps); }
  MUSTER_DEVICE bool any(bool vote) const {
    return detail::named_barrier_any(1 + id, 32 * warps, vote);
  }
  MUSTER_DEVICE bool valid() const {
    const int warp = Cta{}.rank() / 32;
    return id >= 0 && id <= max_id && first_warp >= 0 && first_warp <= warp &&
           warps > warp - first_warp && warps <= (Cta{}.size() + 31) / 32 - first_warp;
  }
};

/// The calling thread's aligned group of four warps, or what the block has of it. The block's
/// groups take the span ids `first_id`, `first_id + 1` and so on.
struct WarpGroup : WarpSpan {
  MUSTER_DEVICE explicit WarpGroup(int first_id = 0) : WarpSpan{} {
    const int group = Cta{}.rank() / 128;
    first_warp = 4 * group;
    warps = min(4, (Cta{}.size() + 31) / 32 - first_warp);
    id = first_id < 0 ? first_id : min(first_id, max_id + 1) + group;
  }
};

/// All threads of the calling thread's thread-block cluster, from sm_90 on. One CTA signals for
/// all. It uses the hardware barriers of the cluster and of __syncthreads(), and votes in a word of
/// each CTA's shared memory, so no CTA may exit while another is in a call.
class Cluster {
 public:
  /// With a word of static shared memory.
  MUSTER_DEVICE Cluster() : Cluster(own_word()) {}
  /// With the caller's, at the same place in each CTA. It needs no first value.
  MUSTER_DEVICE explicit Cluster(std::uint32_t* shared_word)
      : word_(__isShared(shared_word) ? __cvta_generic_to_shared(shared_word) : unusable) {}

  MUSTER_DEVICE int rank() const {
    return static_cast<int>(detail::cluster_shape().cta) * Cta{}.size() + Cta{}.rank();
  }
  MUSTER_DEVICE int size() const {
    return static_cast<int>(detail::cluster_shape().ctas) * Cta{}.size();
  }
  /// One warp's release serves its whole CTA.
  MUSTER_DEVICE void sync() const {
    __syncthreads();
    detail::cluster_sync(Cta{}.rank() < 32);
  }
  MUSTER_DEVICE bool any(bool vote) const { return count(open_vote(), vote) != 0; }
  MUSTER_DEVICE bool valid() const { return detail::Gpu::is_sm90_or_later() && word_ % 4 == 0; }

 private:
  friend class AnyCoop;
  friend struct detail::CoopTraits<Cluster>;
  template <class>
  friend struct detail::Ballot;
  static constexpr std::uint32_t unusable = 1;

  MUSTER_DEVICE static std::uint32_t* own_word() {
    __shared__ std::uint32_t word;
    return &word;
  }
  MUSTER_DEVICE explicit Cluster(std::uint32_t address, int /*as_offset*/) : word_(address) {}

  /// Votes are what the word gains between two syncs, so it never needs clearing.
  MUSTER_DEVICE std::uint32_t open_vote() const {
    const std::uint32_t before = detail::load_shared(word_);
    sync();
    return before;
  }
  MUSTER_DEVICE std::uint32_t count(std::uint32_t before, bool vote) const {
    const std::uint32_t votes = __popc(__ballot_sync(~0U, vote));
    if (votes != 0) detail::cluster_add(word_, votes);
    return close_vote(before, votes != 0);
  }
  MUSTER_DEVICE std::uint32_t close_vote(std::uint32_t before, bool releases) const {
    detail::cluster_sync(releases);
    return detail::load_shared(word_) - before;
  }

  /// A Ballot's two ends. A warp beside the crew votes yes while the crew works, which hides that
  /// vote's flight, and the crew takes it back if it has to.
  MUSTER_DEVICE bool is_in_warp(int warp) const {
    return detail::cluster_shape().cta == 0 && Cta{}.rank() >> 5 == warp;
  }
  MUSTER_DEVICE bool pledges() const { return is_in_warp(Cta{}.size() > 32 ? 1 : 0); }
  MUSTER_DEVICE std::uint32_t open_ballot() const {
    const std::uint32_t before = detail::load_shared(word_);
    const bool has_crew = Cta{}.any(Cta{}.rank() == 0);
    detail::cluster_sync(Cta{}.rank() < 32);
    if (pledges() && has_crew) detail::cluster_add(word_, 1);
    return before;
  }
  MUSTER_DEVICE bool close_ballot(std::uint32_t before, bool vote) const {
    if (MUSTER_UNLIKELY(is_in_warp(0) && __any_sync(~0U, vote) == 0))
      detail::cluster_add(word_, ~0U);
    return close_vote(before, is_in_warp(0) || pledges()) == 1;
  }

  std::uint32_t word_;
};

/// Any of the above, chosen at run time. It is one integer and has no function pointers, so it
/// costs nothing where the compiler can see the choice.
class AnyCoop {
  friend struct detail::CoopTraits<AnyCoop>;

  template <class>
  friend struct detail::Ballot;

  enum Kind : std::uint32_t { invalid, thread, warp, lanes, span, cta, cluster };

  template <class Action>
  MUSTER_DEVICE auto visit(Action action) const {
    if (kind_ == cta) return action(Cta{});
    if (kind_ == warp) return action(Warp{});
    if (kind_ == lanes) return action(Lanes{shape_});
    if (kind_ == span) return action(WarpSpan{byte(0), byte(1), byte(2)});
    if (kind_ == cluster) return action(Cluster(shape_, 0));
    return action(Thread{});
  }

 public:
  MUSTER_DEVICE AnyCoop(Thread /*coop*/) : AnyCoop(thread, 0) {}
  MUSTER_DEVICE AnyCoop(Warp /*coop*/) : AnyCoop(warp, 0) {}
  MUSTER_DEVICE AnyCoop(Lanes coop) : AnyCoop(lanes, coop.mask) {}
  MUSTER_DEVICE AnyCoop(WarpSpan coop)
      : AnyCoop(span,
                to_byte(coop.first_warp) | to_byte(coop.warps) << 8 | to_byte(coop.id) << 16) {}
  MUSTER_DEVICE AnyCoop(Cta /*coop*/) : AnyCoop(cta, 0) {}
  MUSTER_DEVICE AnyCoop(Cluster coop) : AnyCoop(cluster, coop.word_) {}

  /// Whether it is a Cluster.
  MUSTER_DEVICE bool is_cluster() const { return kind_ == cluster; }

  MUSTER_DEVICE int rank() const {
    return visit([](auto coop) { return coop.rank(); });
  }
  MUSTER_DEVICE int size() const {
    return visit([](auto coop) { return coop.size(); });
  }
  MUSTER_DEVICE void sync() const {
    visit([](auto coop) { coop.sync(); });
  }
  MUSTER_DEVICE bool any(bool vote) const {
    return visit([vote](auto coop) { return coop.any(vote); });
  }
  MUSTER_DEVICE bool valid() const {
    return kind_ != invalid && kind_ <= cluster && visit([](auto coop) { return coop.valid(); });
  }

  /// The coop as the C ABI's muster_coop_t.
  MUSTER_DEVICE std::uint64_t bits() const { return std::uint64_t{kind_} << 32 | shape_; }
  MUSTER_DEVICE static AnyCoop from_bits(std::uint64_t bits) {
    return {static_cast<std::uint32_t>(bits >> 32), static_cast<std::uint32_t>(bits)};
  }

 private:
  MUSTER_DEVICE AnyCoop(std::uint32_t kind, std::uint32_t shape) : kind_(kind), shape_(shape) {}

  /// A value out of range becomes 255, which is out of range too.
  MUSTER_DEVICE static std::uint32_t to_byte(int value) {
    return min(static_cast<std::uint32_t>(value), 255U);
  }
  MUSTER_DEVICE int byte(int position) const { return shape_ >> 8 * position & 255; }

  std::uint32_t kind_;
  std::uint32_t shape_;
};

namespace detail {

/// Lanes of one warp, as a crew.
struct WarpCrew {
  std::uint32_t mask;
  int position;
  int width = 32;

  MUSTER_DEVICE int rank() const { return position; }
  MUSTER_DEVICE void sync() const { __syncwarp(mask); }
  MUSTER_DEVICE bool any(bool vote) const { return __any_sync(mask, vote) != 0; }

  MUSTER_DEVICE std::uint32_t present() const { return __activemask() & mask; }
  MUSTER_DEVICE std::uint32_t assemble() const { return __ballot_sync(mask, 1); }
  MUSTER_DEVICE std::uint32_t lanes(int count) const {
    return mask == ~0U ? mask >> (32 - count) : mask;
  }
};

/// For the coops that lie within a warp.
struct WithinWarp {
  MUSTER_DEVICE static WarpCrew crew(Warp coop) { return {~0U, coop.rank()}; }
  MUSTER_DEVICE static WarpCrew crew(Lanes coop) { return {coop.mask, coop.rank()}; }

  template <class Coop>
  MUSTER_DEVICE static int count(Coop coop) {
    coop.sync();
    return __popc(__ballot_sync(crew(coop).mask, 1));
  }
};

struct WholeWarps {
  template <class Coop>
  MUSTER_DEVICE static WarpCrew crew(Coop coop) {
    return {~0U, coop.rank()};
  }

  MUSTER_DEVICE static int count(Cta /*coop*/) { return __syncthreads_count(1); }
  MUSTER_DEVICE static int count(WarpSpan coop) {
    return named_barrier_count(1 + coop.id, 32 * coop.warps);
  }
};

template <>
struct CoopTraits<Warp> : WithinWarp {};
template <>
struct CoopTraits<Lanes> : WithinWarp {};
template <>
struct CoopTraits<Cta> : WholeWarps {};
template <>
struct CoopTraits<WarpSpan> : WholeWarps {};
template <>
struct CoopTraits<WarpGroup> : WholeWarps {};

/// Its crew is the first warp of its first CTA, if that CTA has a whole one.
template <>
struct CoopTraits<Cluster> {
  MUSTER_DEVICE static WarpCrew crew(Cluster coop) {
    return {~0U, coop.rank(), min(32, Cta{}.size())};
  }
  MUSTER_DEVICE static int count(Cluster coop) {
    return static_cast<int>(coop.count(coop.open_vote(), true));
  }
};

template <>
struct CoopTraits<AnyCoop> {
  MUSTER_DEVICE static WarpCrew crew(AnyCoop coop) {
    const std::uint32_t lanes = coop.kind_ == AnyCoop::lanes ? coop.shape_ : ~0U;
    return {coop.kind_ == AnyCoop::thread ? 1U << Warp{}.rank() : lanes, coop.rank(),
            coop.is_cluster() ? min(32, Cta{}.size()) : 32};
  }
  MUSTER_DEVICE static int count(AnyCoop coop) {
    return coop.visit([](auto chosen) { return gather(chosen).size(); });
  }
};

template <>
struct Ballot<Cluster> {
  Cluster coop;
  std::uint32_t before;

  MUSTER_DEVICE explicit Ballot(Cluster voters) : coop(voters), before(coop.open_ballot()) {}
  MUSTER_DEVICE bool any(bool vote) const { return coop.close_ballot(before, vote); }
};

template <>
struct Ballot<AnyCoop> {
  AnyCoop coop;
  std::uint32_t before = 0;

  MUSTER_DEVICE explicit Ballot(AnyCoop voters) : coop(voters) {
    if (coop.is_cluster()) {
      before = Cluster(coop.shape_, 0).open_ballot();
    } else {
      coop.sync();
    }
  }
  MUSTER_DEVICE bool any(bool vote) const {
    return coop.is_cluster() ? Cluster(coop.shape_, 0).close_ballot(before, vote) : coop.any(vote);
  }
};

/// Where a coop stands among those that count together: one for each CTA, or for each cluster.
template <class Coop>
MUSTER_DEVICE Place place_of(const Coop& coop) {
  uint3 number{blockIdx.x, blockIdx.y, blockIdx.z};
  uint3 count{gridDim.x, gridDim.y, gridDim.z};
  if constexpr (std::is_convertible_v<Coop, AnyCoop>) {
    if (AnyCoop(coop).is_cluster()) {
      number = cluster_shape().number;
      count = cluster_shape().count;
    }
  }
  const std::uint64_t all = std::uint64_t{count.x} * (count.y * count.z);
  return {number.x + count.x * (number.y + count.y * number.z),
          all < UINT32_MAX ? static_cast<std::uint32_t>(all) : UINT32_MAX};
}

}  // namespace detail
}  // namespace muster

#include "muster/detail/epilogue.hpp"
