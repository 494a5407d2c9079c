// For several LSA teams. Each rank reduces its slice of its team's inputs, and puts those subtotals
// on its rail piece by piece, while it reduces the next. They travel in 32 bits, so a result is
// still rounded only once.
//
// With few teams, every team gets all subtotals. With many, each gets one part of them, and puts
// its totals back: then a rank sends less than three times its slice, however many teams there are.
#include "kernels/kernels.hpp"
#include "kernels/pull.cuh"
#include "muster/gin.cuh"
#include "muster/gin_barrier.cuh"

namespace muster::collectives {
namespace {

/// A CTA's place on its rail. Its staging holds the message's packs, and then for each CTA a slice
/// of subtotals to send, and a part from each team.
struct Rail {
  int teams;
  int team;
  std::uint32_t packs;  ///< in this rank's slice
  std::uint32_t part;   ///< the packs that a team totals
  std::uint32_t width;  ///< the packs of one subtotal
  Symmetric<Pack> totals;
  Symmetric<Pack> outgoing;
  Symmetric<Pack> incoming;

  INLINE Rail(const Launch& launch, const DeviceComm& comm, const Turn& turn)
      : teams(comm.size(Team::rail)), team(comm.rank(Team::rail)) {
    const Span span(launch);
    const std::uint32_t first = span.first_of(comm.lsa_rank());
    const auto half = (launch.staging + turn.half() * launch.staging_bytes).as<Pack>();
    packs = max(span.end_of(comm.lsa_rank()), first) - first;
    part = scatters() ? (span.slice + teams - 1) / teams : span.slice;
    width = elements_in_pack(launch.type) / 4;
    totals = half + first;
    outgoing = half + gridDim.x * launch.span + blockIdx.x * width * (span.slice + teams * part);
    incoming = outgoing + width * span.slice;
  }

  INLINE bool scatters() const { return teams > few_teams; }
  INLINE std::uint32_t first_of(int owner) const {
    return scatters() ? min(owner * part, packs) : 0;
  }
  INLINE std::uint32_t end_of(int owner) const { return scatters() ? first_of(owner + 1) : packs; }

  INLINE void store(Pack* to, const Wide& subtotal) const {
    const float* values = subtotal.values;
    reinterpret_cast<float4*>(to)[0] = {values[0], values[1], values[2], values[3]};
    if (width == 2) reinterpret_cast<float4*>(to)[1] = {values[4], values[5], values[6], values[7]};
  }
  INLINE Wide load(const Pack* from) const {
    const float4 low = reinterpret_cast<const float4*>(from)[0];
    const float4 high = reinterpret_cast<const float4*>(from)[width - 1];
    return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
  }
};

/// A put to the other teams: of a piece of subtotals, to those that total it, or of this one's
/// totals.
INLINE Status put_to_rail(const DeviceComm& comm, GinContext context, const Rail& rail, bool totals,
                          std::uint32_t begin, std::uint32_t end) {
  const Gin gin(Cta{}, comm, context);
  Status status;
#pragma unroll 1
  for (int step = 1; status && step < rail.teams; ++step) {
    const int team = (rail.team + step) % rail.teams;
    const std::uint32_t first = totals ? begin : max(begin, rail.first_of(team));
    const std::uint32_t last = totals ? end : min(end, rail.end_of(team));
    if (first >= last) continue;
    Symmetric<Pack> from = rail.totals + first;
    Symmetric<Pack> to = from;
    if (!totals) {
      from = rail.outgoing + rail.width * first;
      to = rail.incoming + rail.width * (rail.team * rail.part + first - rail.first_of(team));
    }
    status = gin.put(comm.world_rank(Team::rail, team), to, from,
                     (last - first) * (totals ? 1 : rail.width));
  }
  return status;
}

/// Adds the teams' subtotals of this team's part, in order.
INLINE void total_part(const Launch& launch, const Rail& rail) {
  const std::uint32_t first = rail.first_of(rail.team);
#pragma unroll 1
  for (std::uint32_t j = first + threadIdx.x; j < rail.end_of(rail.team); j += blockDim.x) {
    Total total(launch);
#pragma unroll 4
    for (int team = 0; team < rail.teams; ++team) {
      total.add(rail.load(team == rail.team ? rail.outgoing.local() + rail.width * j
                                            : rail.incoming.local() +
                                                  rail.width * (team * rail.part + j - first)));
    }
    rail.totals.local()[j] = total.rounded();
  }
}

__global__ void __launch_bounds__(max_threads, 1)
    hierarchical(const __grid_constant__ Launch launch, const __grid_constant__ DeviceComm comm) {
  const Ranks<any_team> ranks(launch, comm);
  Turn turn(launch, comm);
  turn.ask(/*makes_way=*/false);
  bool ok = turn.granted();
  const Mirrored staging = staging_of(launch, turn);
  const Mirrored inputs = ok ? offer_input(launch, ranks, staging) : staging;
  Barrier near(Cta{}, comm, blockIdx.x);
  ok = ok && meet_for_inputs(launch, near);

  const Rail rail(launch, comm, turn);
  const std::uint32_t own = Span(launch).first_of(ranks.own);
  const GinContext context{static_cast<int>(blockIdx.x % comm.gin_contexts())};
  GinBarrier far(Cta{}, comm, blockIdx.x, Team::rail, context);
  // One loop for both flights, so that the kernel holds the network's code once.
#pragma unroll 1
  for (int flight = 0; flight < (rail.scatters() ? 2 : 1); ++flight) {
    const std::uint32_t end = flight == 0 ? rail.packs : rail.end_of(rail.team);
#pragma unroll 1
    for (std::uint32_t begin = flight == 0 ? 0 : rail.first_of(rail.team); ok && begin < end;
         begin += packs_per_put) {
      const std::uint32_t piece_end = min(begin + packs_per_put, end);
      if (flight == 0) {
        pull_totals(launch, ranks, inputs, own + begin, own + piece_end,
                    [&](std::uint32_t index, const Total& total) {
                      rail.store(rail.outgoing.local() + rail.width * (index - own), total.wide());
                    });
      }
      ok = succeeded(launch, put_to_rail(comm, context, rail, flight == 1, begin, piece_end));
    }
    // Also after a failure, which this call then passes on to the other teams.
    ok &= succeeded(launch, far.sync(Fence::put, tag_of(launch.signature), launch.timeout));
    if (!ok) return;
    if (flight == 0) total_part(launch, rail);
  }
  launch_dependents();

  // After this, the totals are ready and no peer still reads this rank's input.
  if (!succeeded(launch, near.sync(launch.timeout))) return;
  copy_packs<false>({staging.own, launch.bytes}, output_of(launch, ranks), own, own + rail.packs);
  collect_totals(launch, ranks, staging);
  turn.end(true);
}

}  // namespace

const void* find_hierarchical_kernel() { return reinterpret_cast<const void*>(hierarchical); }

}  // namespace muster::collectives
