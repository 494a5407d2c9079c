// The entry points of all_reduce.h. No exception leaves them.
#include <new>
#include <string>

#include "gpu.hpp"
#include "launcher.hpp"
#include "sized.hpp"
#include "tuner.hpp"

using namespace muster::collectives;

namespace {

thread_local std::string last_message;

muster_result_t fail(muster_result_t result, const char* message) noexcept try {
  last_message = message;
  return result;
} catch (const std::bad_alloc&) {
  last_message.clear();
  return result;
}

template <class Body>
muster_result_t as_result(Body body) noexcept try {
  body();
  return MUSTER_SUCCESS;
} catch (const muster::Error& failure) {
  return fail(failure.result(), failure.what());
} catch (const std::exception& failure) {
  return fail(MUSTER_ERROR_SYSTEM, failure.what());
}

template <class T>
T& given(T* argument, const char* name) {
  require(argument != nullptr, "the argument '", name, "' is null");
  return *argument;
}

template <class T>
T& given_crossings(T* crossings) {
  require_initialized(given(crossings, "crossings"), "MUSTER_ALL_REDUCE_CROSSINGS_INITIALIZER");
  return *crossings;
}

const muster_all_reduce_call_t& given_call(const muster_all_reduce_call_t* call) {
  require_initialized(given(call, "call"), "MUSTER_ALL_REDUCE_CALL_INITIALIZER");
  return *call;
}

}  // namespace

const char* muster_all_reduce_last_error() { return last_message.c_str(); }

muster_result_t muster_all_reduce_create(muster_comm_t* comm,
                                         const muster_all_reduce_options_t* options,
                                         muster_all_reduce_t** all_reduce) {
  return as_result([&] {
    given(all_reduce, "all_reduce") = nullptr;
    *all_reduce = new muster_all_reduce(comm, options);
  });
}

muster_result_t muster_all_reduce_destroy(muster_all_reduce_t* all_reduce) {
  return as_result([&] { delete all_reduce; });
}

muster_result_t muster_all_reduce_enqueue(muster_all_reduce_t* all_reduce,
                                          const muster_all_reduce_call_t* call,
                                          cudaStream_t stream) {
  return as_result([&] {
    const OnDevice device(given(all_reduce, "all_reduce").device());
    all_reduce->enqueue(all_reduce->check_call(given_call(call)), stream);
  });
}

muster_result_t muster_all_reduce_query(const muster_all_reduce_t* all_reduce,
                                        const muster_all_reduce_call_t* call, int32_t* algorithm) {
  return as_result([&] {
    const OnDevice device(given(all_reduce, "all_reduce").device());
    const muster_algorithm_t chosen = all_reduce->query(all_reduce->check_call(given_call(call)));
    if (algorithm != nullptr) *algorithm = chosen;
  });
}

muster_result_t muster_all_reduce_status(muster_all_reduce_t* all_reduce, muster_status_t* status) {
  return as_result(
      [&] { given(status, "status") = given(all_reduce, "all_reduce").status().bits(); });
}

muster_result_t muster_all_reduce_crossings(const muster_all_reduce_t* all_reduce,
                                            muster_all_reduce_crossings_t* crossings) {
  return as_result(
      [&] { given_crossings(crossings) = given(all_reduce, "all_reduce").crossings(); });
}

muster_result_t muster_all_reduce_set_crossings(muster_all_reduce_t* all_reduce,
                                                const muster_all_reduce_crossings_t* crossings) {
  return as_result(
      [&] { given(all_reduce, "all_reduce").set_crossings(given_crossings(crossings)); });
}

muster_result_t muster_all_reduce_tune(muster_all_reduce_t* all_reduce, cudaStream_t stream) {
  return as_result([&] {
    const OnDevice device(given(all_reduce, "all_reduce").device());
    tune(*all_reduce, stream);
  });
}
