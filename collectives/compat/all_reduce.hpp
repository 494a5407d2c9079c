// The first release's all-reduce, for the programs that use it. It is a layer over
// muster/all_reduce.hpp, which new programs should take. It is there when Muster is built with
// your project, and is not installed. Since that release:
// - Timeouts are always final, and ranks whose calls differ get an error.
// - Comm::reset() revives the same object.
// - A kernel has one CTA more than Tuning::max_ctas allows for data.
// - scratch_bytes() is approximate.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "muster/all_reduce.hpp"
#include "plan.hpp"

namespace all_reduce {

/// Equal on all ranks, except for the timeout.
struct Options {
  Tuning tuning;
  std::uint32_t first_barrier = 0;  ///< only checked: the library has barriers of its own
  muster::Timeout timeout;          ///< for each wait in a kernel
  bool dependent_launch = true;     ///< overlap its launch with the kernels before and after it
};

/// Owns the scratch memory for one stream's all-reduces. Destroy it once no rank's kernels use it.
class AllReduce {
 public:
  /// Collective. `comm` must outlive it.
  explicit AllReduce(const muster::Comm& comm, const Options& options = {});

  /// Enqueues the reduction of `count` elements of every rank's input into every rank's output,
  /// which may be the input. Every rank makes the same calls in the same order. It does not wait on
  /// the host, and can be captured in a graph.
  ///
  /// Throws std::invalid_argument for a bad call, and std::runtime_error once status() has failed.
  template <class T>
  void operator()(cudaStream_t stream, muster::Symmetric<T> input, muster::Symmetric<T> output,
                  std::size_t count, Op op = Op::sum, Choice choice = {}) const {
    enqueue(stream, input.template as<char>(), output.template as<char>(), count, type_of<T>(), op,
            choice);
  }

  /// Ok, or the first failure of the kernels that have run. It does not wait for the stream.
  /// A failure is final: the outputs are undefined, and later calls fail until Comm::reset().
  muster::Status status() const { return library_.status(); }

  /// To within a few percent.
  std::size_t scratch_bytes() const { return 8 * launch_bytes; }

 private:
  /// Keeps the scratch memory within the 16 MiB that were promised.
  static constexpr std::size_t launch_bytes = std::size_t{2000} << 10;

  template <class T>
  static constexpr Type type_of() {
    if constexpr (std::is_same_v<T, float>) {
      return Type::float32;
    } else if constexpr (std::is_same_v<T, __half>) {
      return Type::float16;
    } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
      return Type::bfloat16;
    } else {
      static_assert(std::is_same_v<T, std::int32_t>, "Use float, __half, __nv_bfloat16 or int32_t");
      return Type::int32;
    }
  }

  void enqueue(cudaStream_t stream, muster::Symmetric<char> input, muster::Symmetric<char> output,
               std::size_t count, Type type, Op op, Choice choice) const;

  Planner planner_;
  muster::AllReduce library_;
};

}  // namespace all_reduce
