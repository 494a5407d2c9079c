#include "planner.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "error.hpp"

namespace muster::collectives {
namespace {

using std::size_t;

constexpr size_t warp = 32;
constexpr size_t line_bytes = 128;
constexpr size_t line_packs = line_bytes / pack_bytes;
constexpr size_t kib = 1024;
constexpr size_t mib = kib * kib;

constexpr size_t divide_up(size_t a, size_t b) { return (a + b - 1) / b; }
constexpr size_t round_up(size_t a, size_t b) { return divide_up(a, b) * b; }

constexpr bool has_slices_in_inbox(muster_algorithm_t algorithm) {
  return algorithm == MUSTER_ALGORITHM_TWO_SHOT || algorithm == MUSTER_ALGORITHM_PULL_TWO_SHOT;
}

/// In which a CTA takes a row.
size_t passes_for(const Message& message) {
  return std::bit_ceil(divide_up(message.row_bytes, size_t{max_threads} * pack_bytes));
}

/// As many as are worth their start, their fences or their network messages, of `most`.
size_t ctas_for(muster_algorithm_t algorithm, const Message& message, size_t packs, size_t ranks,
                size_t most) {
  if (algorithm == MUSTER_ALGORITHM_HIERARCHICAL) return packs / (packs_per_put * ranks);
  if (message.row_bytes != 0) return most;
  // CTAs' waits slow each other, so the second half of them joins only for bandwidth.
  const size_t half = (most + 1) / 2;
  if (pushes(algorithm) || has_slices_in_inbox(algorithm)) {
    const size_t threads = has_slices_in_inbox(algorithm) ? divide_up(packs, ranks) : packs;
    return std::max(std::min(threads / (4 * warp), half), divide_up(threads, 8 * warp));
  }
  if (algorithm == MUSTER_ALGORITHM_DIRECT && ranks > 2) return std::min(packs / (8 * warp), half);
  return std::max(std::min(packs / (8 * warp), half), packs / (ranks > 2 ? 8192 : 2048));
}

}  // namespace

const char* name(muster_algorithm_t algorithm) {
  constexpr std::array names{"automatic", "one-shot",      "two-shot",
                             "staged",    "pull-one-shot", "pull-two-shot",
                             "direct",    "multimem",      "hierarchical"};
  return names.at(algorithm);
}

size_t size_of(muster_type_t type) {
  return type == MUSTER_TYPE_FLOAT16 || type == MUSTER_TYPE_BFLOAT16 ? 2 : 4;
}

bool pushes(muster_algorithm_t algorithm) {
  return algorithm == MUSTER_ALGORITHM_ONE_SHOT || algorithm == MUSTER_ALGORITHM_TWO_SHOT;
}

Planner::Planner(const Topology& topology, size_t launch_bytes, int max_ctas)
    : topology_(topology), launch_bytes_(launch_bytes), max_ctas_(max_ctas), scratch_{} {
  require(launch_bytes >= mib && launch_bytes <= 256 * mib, "launch_bytes is ", launch_bytes,
          ", but must be from 1 to 256 MiB");
  require(max_ctas >= 2 && max_ctas <= int{most_ctas}, "max_ctas is ", max_ctas,
          ", but must be from 2 to ", most_ctas);
  // With an eighth to spare, since spans and slices are rounded up.
  const size_t room = round_up(launch_bytes + launch_bytes / 8, 4 * line_bytes);
  scratch_.doorbells = line_bytes;
  scratch_.inbox = line_bytes + round_up(2 * sizeof(std::uint64_t) * topology.lsa_size, line_bytes);
  scratch_.inbox_packs = topology.teams == 1 ? 2 * room / pack_bytes : 0;
  scratch_.staging = scratch_.inbox + 2 * size_t{scratch_.inbox_packs} / 4 * 5 * pack_bytes;
  scratch_.staging_bytes = topology.teams == 1 ? room : round_up(4 * launch_bytes, line_bytes);
  scratch_.bytes = scratch_.staging + 2 * scratch_.staging_bytes;
}

Crossings Planner::default_crossings() const {
  // Beyond a two-shot's bytes, a one-shot sends (n - 1)(n - 2) / n times the message.
  const size_t ranks = topology_.lsa_size;
  const size_t one_shot = ranks > 2 ? 384 * kib * ranks / ((ranks - 1) * (ranks - 2)) : 2 * mib;
  // The kernels with an inbox are fast while each thread has one pack of a message or a slice.
  const size_t one_each = size_t{pack_bytes} * data_ctas() * inbox_threads(topology_.lsa_size);
  return {.struct_size = sizeof(Crossings),
          .one_shot = std::min(one_shot, one_each),
          .two_shot = std::min(std::max(4 * mib / ranks, 256 * kib), ranks * one_each),
          .symmetric_one_shot = std::min(one_shot / 2, one_each),
          .pull_two_shot = std::min(std::max(2 * mib / ranks, 256 * kib), ranks * one_each),
          .fused = one_shot};
}

muster_algorithm_t Planner::choose(const Message& message, const Crossings& crossings) const {
  const auto serves = [&](muster_algorithm_t algorithm) {
    return objection(algorithm, message) == nullptr;
  };
  if (topology_.teams > 1) return MUSTER_ALGORITHM_HIERARCHICAL;
  const size_t one_shot =
      message.symmetric_input ? crossings.symmetric_one_shot : crossings.one_shot;
  if (message.bytes <= one_shot) return MUSTER_ALGORITHM_ONE_SHOT;
  if (!message.symmetric_input) {
    return message.bytes <= crossings.two_shot ? MUSTER_ALGORITHM_TWO_SHOT
                                               : MUSTER_ALGORITHM_STAGED;
  }
  // Between two ranks, a second shot or the switch saves no traffic.
  if (topology_.lsa_size <= 2 && serves(MUSTER_ALGORITHM_PULL_ONE_SHOT))
    return MUSTER_ALGORITHM_PULL_ONE_SHOT;
  if (message.bytes <= crossings.pull_two_shot) return MUSTER_ALGORITHM_PULL_TWO_SHOT;
  if (topology_.lsa_size > 2 && serves(MUSTER_ALGORITHM_MULTIMEM)) return MUSTER_ALGORITHM_MULTIMEM;
  return message.symmetric_output ? MUSTER_ALGORITHM_DIRECT : MUSTER_ALGORITHM_STAGED;
}

const char* Planner::objection(muster_algorithm_t algorithm, const Message& message) const {
  if (algorithm == MUSTER_ALGORITHM_HIERARCHICAL)
    return topology_.teams > 1 ? nullptr : "needs several LSA teams";
  if (topology_.teams > 1) return "cannot serve several LSA teams";
  if (algorithm <= MUSTER_ALGORITHM_STAGED) return nullptr;
  if (algorithm == MUSTER_ALGORITHM_MULTIMEM && !topology_.multimem) {
    return "needs multicast hardware, sm_90 code and the setting 'multimem'";
  }
  if (!message.symmetric_input) return "needs an input in a symmetric buffer, aligned to 16 bytes";
  if (algorithm == MUSTER_ALGORITHM_PULL_TWO_SHOT) return nullptr;
  if (algorithm == MUSTER_ALGORITHM_PULL_ONE_SHOT)
    return message.apart ? nullptr : "cannot work in place";
  if (!message.symmetric_output)
    return "needs an output in a symmetric buffer, aligned to 16 bytes";
  if (algorithm == MUSTER_ALGORITHM_MULTIMEM && message.type == MUSTER_TYPE_FLOAT32 &&
      message.op != MUSTER_OP_SUM) {
    return "has no minimum or maximum of 32-bit floats";
  }
  return nullptr;
}

bool Planner::fuses(muster_algorithm_t algorithm, const Message& message,
                    const Crossings& crossings, int ctas) const {
  if (message.row_bytes == 0 || message.row_bytes % pack_bytes != 0) return false;
  // A shorter row would leave most of a CTA idle.
  if (algorithm == MUSTER_ALGORITHM_STAGED)
    return message.row_bytes > max_threads / 2 * pack_bytes && passes_for(message) <= 2;
  if (algorithm != MUSTER_ALGORITHM_ONE_SHOT || message.bytes > crossings.fused) return false;
  const Shape rows = shape(algorithm, message, message.bytes, ctas, max_threads);
  return size_t{rows.ctas} * message.row_bytes == message.bytes &&
         size_t{rows.threads} * pack_bytes >= message.row_bytes && message.bytes <= launch_bytes_ &&
         fits(algorithm, message, rows);
}

Shape Planner::next_norm_launch(const Message& message, size_t bytes) const {
  const size_t most = 1024 * mib / granule(message) * granule(message);
  const size_t threads =
      round_up(divide_up(divide_up(message.row_bytes, pack_bytes), passes_for(message)), warp);
  return shape(MUSTER_ALGORITHM_STAGED, message, std::min(bytes, most),
               max_ctas_ * static_cast<int>(max_threads / threads), threads);
}

NormShape Planner::norm_shape(const Message& message, const Shape& shape) {
  const size_t span_bytes = std::min<size_t>(size_t{shape.span} * pack_bytes, shape.bytes);
  return {static_cast<std::uint32_t>(passes_for(message)),
          static_cast<std::uint32_t>(span_bytes / message.row_bytes)};
}

size_t Planner::granule(const Message& message) const {
  return message.row_bytes != 0 ? std::lcm(message.row_bytes, size_t{pack_bytes})
                                : line_bytes * topology_.lsa_size;
}

Shape Planner::shape(muster_algorithm_t algorithm, const Message& message, size_t bytes, int ctas,
                     std::uint32_t most_threads) const {
  const size_t ranks = topology_.lsa_size;
  const size_t packs = std::max<size_t>(divide_up(bytes, pack_bytes), 1);
  const size_t room = pushes(algorithm) ? data_ctas() : max_ctas_;
  const size_t most =
      ctas != 0 ? ctas
                : std::clamp<size_t>(ctas_for(algorithm, message, packs, ranks, room), 1, room);
  // A lone CTA's span may end with the message.
  const size_t span = std::min(round_up(divide_up(packs, most), granule(message) / pack_bytes),
                               round_up(packs, line_packs));
  const size_t slice = round_up(divide_up(span, ranks), line_packs);
  const bool by_slice =
      algorithm == MUSTER_ALGORITHM_TWO_SHOT ||
      (algorithm >= MUSTER_ALGORITHM_PULL_TWO_SHOT && algorithm != MUSTER_ALGORITHM_HIERARCHICAL);
  const auto narrow = [](size_t value) { return static_cast<std::uint32_t>(value); };
  return {
      .bytes = narrow(bytes),
      .ctas = narrow(divide_up(packs, span)),
      .threads = narrow(std::min<size_t>(round_up(by_slice ? slice : span, warp), most_threads)),
      .span = narrow(span),
      .slice = narrow(slice)};
}

bool Planner::fits(muster_algorithm_t algorithm, const Message& message, const Shape& shape) const {
  const size_t ranks = topology_.lsa_size;
  const size_t teams = topology_.teams;
  const size_t ctas = shape.ctas;
  switch (algorithm) {
    case MUSTER_ALGORITHM_ONE_SHOT:
      return ranks * ctas * shape.span <= scratch_.inbox_packs;
    case MUSTER_ALGORITHM_PULL_ONE_SHOT:
      return ranks * ctas <= scratch_.inbox_packs;
    case MUSTER_ALGORITHM_TWO_SHOT:
    case MUSTER_ALGORITHM_PULL_TWO_SHOT:
      return 2 * ranks * ctas * shape.slice <= scratch_.inbox_packs;
    case MUSTER_ALGORITHM_STAGED:
      return round_up(shape.bytes, pack_bytes) <= scratch_.staging_bytes;
    case MUSTER_ALGORITHM_HIERARCHICAL: {  // as struct Rail lays it out
      const size_t part = topology_.teams > few_teams ? divide_up(shape.slice, teams) : shape.slice;
      const size_t subtotals = 4 / size_of(message.type) * (shape.slice + teams * part);
      return ctas * (shape.span + subtotals) * pack_bytes <= scratch_.staging_bytes;
    }
    default:
      return true;
  }
}

Shape Planner::next_launch(muster_algorithm_t algorithm, const Message& message, size_t bytes,
                           int ctas, std::uint32_t most_threads) const {
  const bool needs_scratch = algorithm != MUSTER_ALGORITHM_PULL_ONE_SHOT &&
                             algorithm != MUSTER_ALGORITHM_DIRECT &&
                             algorithm != MUSTER_ALGORITHM_MULTIMEM;
  const size_t step = granule(message);
  for (size_t most = needs_scratch ? launch_bytes_ : 1024 * mib;; most /= 2) {
    most = std::max(most, step);
    const Shape next =
        shape(algorithm, message, bytes <= most ? bytes : most / step * step, ctas, most_threads);
    if (fits(algorithm, message, next)) return next;
    if (most == step) break;
  }
  throw invalid("launch_bytes is too small for the ", name(algorithm), " algorithm on ",
                topology_.lsa_size * topology_.teams, " ranks: raise it");
}

bool Planner::is_usual(muster_algorithm_t algorithm, const Shape& shape) {
  if (algorithm == MUSTER_ALGORITHM_ONE_SHOT) return shape.span <= shape.threads;
  return !has_slices_in_inbox(algorithm) || shape.slice <= shape.threads;
}

muster_algorithm_t Planner::serving(muster_algorithm_t algorithm, const Shape& shape) const {
  const size_t first_span = std::min<size_t>(shape.span, divide_up(shape.bytes, pack_bytes));
  const bool has_empty_slice = first_span <= size_t{shape.slice} * (topology_.lsa_size - 1);
  return algorithm == MUSTER_ALGORITHM_PULL_TWO_SHOT && has_empty_slice ? MUSTER_ALGORITHM_TWO_SHOT
                                                                        : algorithm;
}

}  // namespace muster::collectives
