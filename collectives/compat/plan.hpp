// Which kernel serves a message, and on how many threads. No CUDA here.
#pragma once

#include <cstddef>
#include <cstdint>

namespace all_reduce {

enum class Type { float32, float16, bfloat16, int32 };
enum class Op { sum, min, max };
enum class Kernel { automatic, flag_in_data, one_shot, two_shot, multimem, hierarchical };

const char* name(Kernel kernel);
constexpr std::size_t size_of(Type type) {
  return type == Type::float16 || type == Type::bfloat16 ? 2 : 4;
}

/// Kernels move a message in aligned packs of this many bytes; flag-in-data in half as many.
inline constexpr std::size_t pack_bytes = 16;
inline constexpr int max_threads = 512;

struct Topology {
  int lsa_size;
  int teams;
  bool multimem;
};

/// When each kernel gives way to the next. The first two send the whole message to every rank, so
/// their limits are on its bytes times the number of ranks.
struct Tuning {
  int max_ctas = 16;  ///< each takes a barrier index, and up to a whole SM
  std::size_t flag_in_data_limit = std::size_t{512} << 10;
  std::size_t one_shot_limit = std::size_t{640} << 10;
};

/// Overrides the launcher's choices for one call.
struct Choice {
  Kernel kernel = Kernel::automatic;
  int ctas = 0;  ///< up to Tuning::max_ctas; 0 leaves it to the launcher
};

/// A message, with its addresses as offsets in their windows.
struct Message {
  Type type;
  Op op;
  std::size_t count;
  std::size_t input_offset;
  std::size_t output_offset;
  bool same_window;
};

/// Each rank's scratch memory: mailboxes, then staging, then a round counter for each CTA.
struct Scratch {
  std::uint32_t mailboxes;
  std::size_t staging_offset;
  std::size_t slot_bytes;  ///< staging has two slots for each CTA and sender
  std::size_t rounds_offset;
  std::size_t bytes;
};

struct Plan {
  Kernel kernel;
  int ctas;
  int threads;        ///< fewer than max_threads only where they cover a share, or in flag-in-data
  std::size_t lead;   ///< bytes from the start of the first pack to the first element
  std::size_t packs;  ///< in the whole message
  std::size_t share;  ///< packs for each CTA that takes part
};

/// Throws std::invalid_argument, here and in plan(), for what cannot be done.
class Planner {
 public:
  Planner(const Topology& topology, const Tuning& tuning);

  const Scratch& scratch() const { return scratch_; }
  Plan plan(const Message& message, Choice choice) const;

 private:
  Kernel choose(const Message& message, int ctas) const;
  void require_serves(Kernel kernel, const Message& message) const;

  Topology topology_;
  Tuning tuning_;
  Scratch scratch_;
};

}  // namespace all_reduce
