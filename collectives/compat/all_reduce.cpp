#include "all_reduce.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace all_reduce {
namespace {

using muster::Algorithm;

/// The library has one CTA more, which compares the ranks' calls.
constexpr int most_ctas = 255;

static_assert(static_cast<int>(Type::float16) == MUSTER_TYPE_FLOAT16 &&
              static_cast<int>(Type::bfloat16) == MUSTER_TYPE_BFLOAT16 &&
              static_cast<int>(Type::int32) == MUSTER_TYPE_INT32 &&
              static_cast<int>(Op::min) == MUSTER_OP_MIN &&
              static_cast<int>(Op::max) == MUSTER_OP_MAX);

/// The library takes no barriers of the Comm's, but what was refused still is.
Planner make_planner(const muster::Comm& comm, const Options& options) {
  const muster::DeviceComm& device = comm.device();
  const std::int64_t end = std::int64_t{options.first_barrier} + options.tuning.max_ctas;
  if (end > device.barriers()) {
    throw std::invalid_argument("all-reduce: first_barrier and max_ctas need " +
                                std::to_string(end) + " barriers, but Config::barriers is " +
                                std::to_string(device.barriers()));
  }
  return {{comm.lsa_size(), comm.size() / comm.lsa_size(), device.has_multimem()}, options.tuning};
}

/// The algorithm that does what a kernel did.
Algorithm successor(Kernel kernel) {
  switch (kernel) {
    case Kernel::two_shot:
      return Algorithm::direct;
    case Kernel::multimem:
      return Algorithm::multimem;
    case Kernel::hierarchical:
      return Algorithm::hierarchical;
    default:
      return Algorithm::one_shot;
  }
}

}  // namespace

AllReduce::AllReduce(const muster::Comm& comm, const Options& options) try
    : planner_(make_planner(comm, options)),
      library_(comm, {.timeout = options.timeout,
                      .launch_bytes = launch_bytes,
                      .max_ctas = std::min(options.tuning.max_ctas, most_ctas) + 1,
                      .dependent_launch = options.dependent_launch,
                      .order = muster::Order::acq_rel}) {
} catch (const muster::Error& error) {
  if (error.result() == MUSTER_ERROR_INVALID_ARGUMENT) throw std::invalid_argument(error.what());
}

void AllReduce::enqueue(cudaStream_t stream, muster::Symmetric<char> input,
                        muster::Symmetric<char> output, std::size_t count, Type type, Op op,
                        Choice choice) const {
  const Plan plan = planner_.plan({type, op, count, input.byte_offset(), output.byte_offset(),
                                   input.window() == output.window()},
                                  choice);
  if (count == 0 && status()) return;
  muster_all_reduce_call_t call = MUSTER_ALL_REDUCE_CALL_INITIALIZER;
  if (count != 0) {
    if (input.window() == nullptr || output.window() == nullptr)
      throw std::invalid_argument("all-reduce: the input or the output has no window");
    call.input = input.local();
    call.output = output.local();
    call.count = count;
  }
  call.type = static_cast<std::int32_t>(type);
  call.op = static_cast<std::int32_t>(op);
  call.ctas = std::min(choice.ctas, most_ctas);

  // The direct and multimem algorithms need aligned buffers of the Comm's. The kernels did not.
  const Algorithm algorithm = successor(plan.kernel);
  call.algorithm = static_cast<std::int32_t>(algorithm);
  if ((algorithm == Algorithm::direct || algorithm == Algorithm::multimem) &&
      muster_all_reduce_query(library_.get(), &call, nullptr) != MUSTER_SUCCESS) {
    call.algorithm = MUSTER_ALGORITHM_STAGED;
  }
  const muster_result_t result = muster_all_reduce_enqueue(library_.get(), &call, stream);
  if (result == MUSTER_ERROR_INVALID_ARGUMENT)
    throw std::invalid_argument(muster_all_reduce_last_error());
  if (result != MUSTER_SUCCESS) throw muster::Error(result, muster_all_reduce_last_error());
}

}  // namespace all_reduce
