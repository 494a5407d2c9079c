// Which algorithm serves a call, and in what launches. No CUDA call here.
#pragma once

#include <cstddef>
#include <cstdint>

#include "launch.hpp"

namespace muster::collectives {

struct Topology {
  int lsa_size;
  int teams;
  bool multimem;
};

using Crossings = muster_all_reduce_crossings_t;

/// What the choice of an algorithm depends on. It is equal on all ranks.
struct Message {
  std::size_t bytes;
  muster_type_t type;
  muster_op_t op;
  std::size_t row_bytes;  ///< 0 without a norm
  bool symmetric_input;   ///< and aligned to a pack, as is the next
  bool symmetric_output;
  bool apart;  ///< whether a symmetric input is not the output
};

/// Each rank's scratch memory, as offsets: the Ledger, the doorbells, the inbox and the staging.
struct Scratch {
  std::size_t doorbells;
  std::size_t inbox;
  std::uint32_t inbox_packs;  ///< in each half
  std::size_t staging;
  std::size_t staging_bytes;  ///< in each half
  std::size_t bytes;
};

/// One launch, but for a pushing algorithm's first CTA, which compares signatures.
struct Shape {
  std::uint32_t bytes;
  std::uint32_t ctas;
  std::uint32_t threads;
  std::uint32_t span;
  std::uint32_t slice;
};

const char* name(muster_algorithm_t algorithm);
std::size_t size_of(muster_type_t type);
/// Whether it sends its input, and so needs a further CTA.
bool pushes(muster_algorithm_t algorithm);

/// Throws muster::Error for what cannot be done.
class Planner {
 public:
  Planner(const Topology& topology, std::size_t launch_bytes, int max_ctas);

  const Topology& topology() const { return topology_; }
  const Scratch& scratch() const { return scratch_; }
  /// The most that a caller may ask for, which every algorithm has room for.
  int data_ctas() const { return max_ctas_ - 1; }

  /// By bytes and flights, for links that take as long for one flight as for some 384 KiB.
  Crossings default_crossings() const;

  muster_algorithm_t choose(const Message& message, const Crossings& crossings) const;
  /// Why the algorithm cannot serve the message, or null.
  const char* objection(muster_algorithm_t algorithm, const Message& message) const;

  /// Whether the message's norm may run in the kernel that reduces it. A one-shot must take one
  /// launch, with a CTA for each row and a thread for each pack.
  bool fuses(muster_algorithm_t algorithm, const Message& message, const Crossings& crossings,
             int ctas) const;
  /// If not, the next launch of the norm's own kernel, when `bytes` are left.
  Shape next_norm_launch(const Message& message, std::size_t bytes) const;
  static NormShape norm_shape(const Message& message, const Shape& shape);

  /// The next launch, when `bytes` of the message are left. It takes whole packs and whole rows.
  /// `ctas` is 0 to leave their number to the planner.
  Shape next_launch(muster_algorithm_t algorithm, const Message& message, std::size_t bytes,
                    int ctas, std::uint32_t most_threads) const;
  /// Whether the algorithm's usual kernel can run a launch: see find_kernel().
  static bool is_usual(muster_algorithm_t algorithm, const Shape& shape);
  /// The algorithm whose kernel runs a launch.
  muster_algorithm_t serving(muster_algorithm_t algorithm, const Shape& shape) const;

 private:
  Shape shape(muster_algorithm_t algorithm, const Message& message, std::size_t bytes, int ctas,
              std::uint32_t most_threads) const;
  bool fits(muster_algorithm_t algorithm, const Message& message, const Shape& shape) const;
  /// The bytes that a CTA's span is a multiple of.
  std::size_t granule(const Message& message) const;

  Topology topology_;
  std::size_t launch_bytes_;
  int max_ctas_;
  Scratch scratch_;
};

}  // namespace muster::collectives
