#include "plan.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "muster/mailboxes.hpp"

namespace all_reduce {
namespace {

using std::size_t;
using std::to_string;

constexpr size_t mailbox_budget = size_t{4} << 20;
constexpr size_t staging_budget = size_t{8} << 20;
constexpr size_t warp = 32;
constexpr size_t line = 128;

constexpr size_t divide_up(size_t a, size_t b) { return (a + b - 1) / b; }
constexpr size_t round_up(size_t a, size_t b) { return divide_up(a, b) * b; }

[[noreturn]] void reject(const std::string& why) {
  throw std::invalid_argument("all-reduce: " + why);
}

void require_valid(const Message& message) {
  if (message.op != Op::sum && message.op != Op::min && message.op != Op::max) {
    reject(to_string(static_cast<int>(message.op)) + " is not an operation");
  }
  if (message.count >= size_t{1} << 46) {
    reject(to_string(message.count) + " elements are more than any GPU holds");
  }
  const size_t element = size_of(message.type);
  const auto [low, high] = std::minmax(message.input_offset, message.output_offset);
  if (low % element != 0 || high % element != 0) {
    reject("the input and the output must be aligned to their " + to_string(element) +
           "-byte elements");
  }
  if (message.same_window && low != high && high - low < message.count * element) {
    reject("the input and the output overlap: make them equal or keep them apart");
  }
}

/// The switch has no minimum or maximum of 32-bit floats.
bool switch_can_reduce(const Message& message) {
  return message.type != Type::float32 || message.op == Op::sum;
}

/// How many packs make a further CTA worth its start. In a hierarchy each costs network messages.
size_t packs_per_cta(Kernel kernel) { return kernel == Kernel::hierarchical ? 4096 : 128; }

}  // namespace

const char* name(Kernel kernel) {
  switch (kernel) {
    case Kernel::automatic:
      return "automatic";
    case Kernel::flag_in_data:
      return "flag-in-data";
    case Kernel::one_shot:
      return "one-shot";
    case Kernel::two_shot:
      return "two-shot";
    case Kernel::multimem:
      return "multimem";
    case Kernel::hierarchical:
      return "hierarchical";
  }
  reject(to_string(static_cast<int>(kernel)) + " is not a kernel");
}

Planner::Planner(const Topology& topology, const Tuning& tuning)
    : topology_(topology), tuning_(tuning), scratch_{} {
  if (tuning.max_ctas < 1) reject("max_ctas is " + to_string(tuning.max_ctas) + ", not 1 or more");
  const size_t ctas = tuning.max_ctas;
  if (topology.teams == 1) {
    const size_t affordable = mailbox_budget / muster::Mailboxes::bytes(1, topology.lsa_size);
    scratch_.mailboxes = std::min(ctas * max_threads, affordable / warp * warp);
  }
  const size_t slots = 2 * ctas * (topology.teams == 1 ? topology.lsa_size : topology.teams);
  scratch_.slot_bytes = staging_budget / slots / line * line;
  if (scratch_.slot_bytes == 0) {
    reject(to_string(ctas) + " CTAs leave no scratch memory for so many ranks: lower max_ctas");
  }
  scratch_.staging_offset =
      round_up(muster::Mailboxes::bytes(scratch_.mailboxes, topology.lsa_size), line);
  scratch_.rounds_offset = scratch_.staging_offset + slots * scratch_.slot_bytes;
  scratch_.bytes = scratch_.rounds_offset + ctas * sizeof(std::uint32_t);
}

Kernel Planner::choose(const Message& message, int ctas) const {
  if (topology_.teams > 1) return Kernel::hierarchical;
  const size_t bytes = message.count * size_of(message.type);
  const size_t threads = size_t{max_threads} * ctas;
  // Their threads take one pack at a time, so both are quick only while each has few.
  if (bytes <= tuning_.flag_in_data_limit / topology_.lsa_size &&
      bytes <= std::min<size_t>(threads, scratch_.mailboxes) * 16) {
    return Kernel::flag_in_data;
  }
  if (bytes <= tuning_.one_shot_limit / topology_.lsa_size && bytes <= threads * 24) {
    return Kernel::one_shot;
  }
  // Between two ranks, the switch saves no traffic.
  const bool multimem = topology_.multimem && topology_.lsa_size > 2 && switch_can_reduce(message);
  return multimem ? Kernel::multimem : Kernel::two_shot;
}

void Planner::require_serves(Kernel kernel, const Message& message) const {
  const char* title = name(kernel);
  if ((kernel == Kernel::hierarchical) != (topology_.teams > 1)) {
    reject(std::string("the ") + title + " kernel cannot serve " + to_string(topology_.teams) +
           (topology_.teams == 1 ? " LSA team" : " LSA teams"));
  }
  if (kernel == Kernel::flag_in_data && scratch_.mailboxes == 0) {
    reject("the LSA team is too large for the flag-in-data kernel");
  }
  if (kernel == Kernel::multimem && !topology_.multimem) {
    reject("the multimem kernel needs multicast hardware, sm_90 code and Config::multimem");
  }
  if (kernel == Kernel::multimem && !switch_can_reduce(message)) {
    reject("the multimem kernel has no minimum or maximum of floats");
  }
}

Plan Planner::plan(const Message& message, Choice choice) const {
  require_valid(message);
  if (choice.ctas < 0 || choice.ctas > tuning_.max_ctas) {
    reject(to_string(choice.ctas) + " CTAs were chosen, but max_ctas is " +
           to_string(tuning_.max_ctas));
  }
  const int most = choice.ctas > 0 ? choice.ctas : tuning_.max_ctas;
  const Kernel kernel = choice.kernel == Kernel::automatic ? choose(message, most) : choice.kernel;
  require_serves(kernel, message);

  const bool flags = kernel == Kernel::flag_in_data;
  const size_t pack = flags ? pack_bytes / 2 : pack_bytes;
  const size_t lead = message.input_offset % pack;
  const size_t packs = divide_up(lead + message.count * size_of(message.type), pack);
  // The first two kernels give every rank all the packs; the others deal them out.
  const size_t rank_packs =
      flags || kernel == Kernel::one_shot ? packs : divide_up(packs, topology_.lsa_size);
  size_t ctas = choice.ctas;
  if (ctas == 0) ctas = std::clamp<size_t>(divide_up(rank_packs, packs_per_cta(kernel)), 1, most);
  const size_t share = round_up(divide_up(rank_packs, ctas), warp);

  size_t threads = std::clamp<size_t>(share, warp, max_threads);
  if (flags) {  // a mailbox for each thread
    ctas = std::min(ctas, scratch_.mailboxes / warp);
    threads = std::min(threads, scratch_.mailboxes / ctas / warp * warp);
  }
  return {kernel, static_cast<int>(ctas), static_cast<int>(threads), lead, packs, share};
}

}  // namespace all_reduce
