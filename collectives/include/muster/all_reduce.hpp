// The all-reduce for C++17: an owner for the handle of all_reduce.h, which documents each call in
// full. Errors are thrown as muster::Error. Link muster::collectives.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>

#include "muster/all_reduce.h"
#include "muster/muster.hpp"

namespace muster {

enum class Op { sum = MUSTER_OP_SUM, min = MUSTER_OP_MIN, max = MUSTER_OP_MAX };

enum class Algorithm {
  automatic = MUSTER_ALGORITHM_AUTOMATIC,
  one_shot = MUSTER_ALGORITHM_ONE_SHOT,
  two_shot = MUSTER_ALGORITHM_TWO_SHOT,
  staged = MUSTER_ALGORITHM_STAGED,
  pull_one_shot = MUSTER_ALGORITHM_PULL_ONE_SHOT,
  pull_two_shot = MUSTER_ALGORITHM_PULL_TWO_SHOT,
  direct = MUSTER_ALGORITHM_DIRECT,
  multimem = MUSTER_ALGORITHM_MULTIMEM,
  hierarchical = MUSTER_ALGORITHM_HIERARCHICAL,
};

/// Equal on all ranks, except for the timeout.
struct AllReduceOptions {
  Timeout timeout;                                  ///< for each wait in a kernel
  std::size_t launch_bytes = std::size_t{8} << 20;  ///< a longer message takes several launches
  int max_ctas = 0;                                 ///< 0 is one for each SM that the rank has
  bool dependent_launch = true;          ///< overlap its launch with the kernels before and after
  Order order = Order::kernel_boundary;  ///< or acq_rel: with which peers read a symmetric input
};

/// Overrides the library's choices for one call.
struct AllReduceChoice {
  Algorithm algorithm = Algorithm::automatic;
  int ctas = 0;  ///< that move data, below max_ctas; 0 leaves it to the library
};

/// The largest message, in bytes, that each algorithm is chosen for.
using Crossings = muster_all_reduce_crossings_t;

/// What follows the sum in the same call, for each row of `hidden_size` elements:
///   residual_output = sum + residual
///   output = residual_output / sqrt(mean(residual_output^2) + epsilon) * weight
template <class T>
struct RmsNorm {
  std::size_t hidden_size;
  const T* residual;
  T* residual_output;  ///< the residual, or apart from all others
  const T* weight;     ///< one row
  double epsilon = 1e-6;
};

/// Barriers and scratch memory for the all-reduces of one stream at a time. It keeps its Comm's
/// attachment alive. Destroying it waits for this rank's device, and is not collective.
class AllReduce {
 public:
  /// Collective.
  explicit AllReduce(const Comm& comm, const AllReduceOptions& options = {}) {
    muster_all_reduce_options_t plain = MUSTER_ALL_REDUCE_OPTIONS_INITIALIZER;
    plain.timeout_ns = options.timeout.in_nanoseconds();
    plain.launch_bytes = options.launch_bytes;
    plain.max_ctas = options.max_ctas;
    plain.dependent_launch = options.dependent_launch ? 1 : 0;
    plain.order = static_cast<std::uint32_t>(options.order);
    muster_all_reduce_t* made = nullptr;
    check(muster_all_reduce_create(comm.get(), &plain, &made));
    handle_ = {made, {comm.share()}};
  }

  /// Enqueues the reduction of every rank's input into every rank's output, which may be the input.
  /// Any device memory will do. It does not wait on the host, and can be captured in a graph.
  template <class T>
  void operator()(cudaStream_t stream, const T* input, T* output, std::size_t count,
                  Op op = Op::sum, AllReduceChoice choice = {}) const {
    enqueue(stream, describe(input, output, count, op, choice));
  }

  /// The same for a sum and a norm.
  template <class T>
  void operator()(cudaStream_t stream, const T* input, T* output, std::size_t count,
                  const RmsNorm<T>& norm, AllReduceChoice choice = {}) const {
    enqueue(stream, describe(input, output, count, norm, choice));
  }

  /// Throws what enqueuing these arguments would, or else gives the algorithm that serves them.
  template <class T>
  Algorithm query(const T* input, T* output, std::size_t count, Op op = Op::sum,
                  AllReduceChoice choice = {}) const {
    return ask(describe(input, output, count, op, choice));
  }

  template <class T>
  Algorithm query(const T* input, T* output, std::size_t count, const RmsNorm<T>& norm,
                  AllReduceChoice choice = {}) const {
    return ask(describe(input, output, count, norm, choice));
  }

  /// Ok, or the first failure of the calls that have run. It does not wait. A failure is final
  /// until Comm::reset(), and Comm::status() explains it.
  Status status() const {
    muster_status_t bits = 0;
    check(muster_all_reduce_status(get(), &bits));
    return Status::from_bits(bits);
  }

  Crossings crossings() const {
    Crossings plain = MUSTER_ALL_REDUCE_CROSSINGS_INITIALIZER;
    check(muster_all_reduce_crossings(get(), &plain));
    return plain;
  }

  /// Every rank sets the same ones, between the same two calls.
  void set_crossings(Crossings values) const {
    values.struct_size = sizeof values;
    check(muster_all_reduce_set_crossings(get(), &values));
  }

  /// Collective, and not during capture. Measures the crossings that suit this machine, and sets
  /// them. It waits for the stream.
  void tune(cudaStream_t stream) const { check(muster_all_reduce_tune(get(), stream)); }

  muster_all_reduce_t* get() const { return handle_.get(); }

 private:
  using Call = muster_all_reduce_call_t;

  struct Destroy {
    std::shared_ptr<muster_comm_t> comm;
    void operator()(muster_all_reduce_t* handle) const { muster_all_reduce_destroy(handle); }
  };

  static void check(muster_result_t result) {
    if (result != MUSTER_SUCCESS) throw Error(result, muster_all_reduce_last_error());
  }

  template <class T>
  static constexpr muster_type_t type_of() {
    if constexpr (std::is_same_v<T, float>) {
      return MUSTER_TYPE_FLOAT32;
    } else if constexpr (std::is_same_v<T, __half>) {
      return MUSTER_TYPE_FLOAT16;
    } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
      return MUSTER_TYPE_BFLOAT16;
    } else {
      static_assert(std::is_same_v<T, std::int32_t>, "Use float, __half, __nv_bfloat16 or int32_t");
      return MUSTER_TYPE_INT32;
    }
  }

  template <class T>
  static Call describe(const T* input, T* output, std::size_t count, Op op,
                       AllReduceChoice choice) {
    Call call = MUSTER_ALL_REDUCE_CALL_INITIALIZER;
    call.input = input;
    call.output = output;
    call.count = count;
    call.type = type_of<T>();
    call.op = static_cast<std::int32_t>(op);
    call.algorithm = static_cast<std::int32_t>(choice.algorithm);
    call.ctas = choice.ctas;
    return call;
  }

  template <class T>
  static Call describe(const T* input, T* output, std::size_t count, const RmsNorm<T>& norm,
                       AllReduceChoice choice) {
    if (norm.hidden_size == 0) {  // which C would take for no norm
      throw Error(MUSTER_ERROR_INVALID_ARGUMENT,
                  "all-reduce: hidden_size is 0, but must be from 1 to 16384");
    }
    Call call = describe(input, output, count, Op::sum, choice);
    call.hidden_size = norm.hidden_size;
    call.residual = norm.residual;
    call.residual_output = norm.residual_output;
    call.weight = norm.weight;
    call.epsilon = norm.epsilon;
    return call;
  }

  void enqueue(cudaStream_t stream, const Call& call) const {
    check(muster_all_reduce_enqueue(get(), &call, stream));
  }

  Algorithm ask(const Call& call) const {
    std::int32_t algorithm = 0;
    check(muster_all_reduce_query(get(), &call, &algorithm));
    return Algorithm{algorithm};
  }

  std::unique_ptr<muster_all_reduce_t, Destroy> handle_;
};

}  // namespace muster
