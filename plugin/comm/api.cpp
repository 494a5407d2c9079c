// The C entry points: they check pointers, and let no exception out.
#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "comm.hpp"
#include "device.hpp"
#include "growing.hpp"
#include "muster/muster.h"
#include "roll_call.hpp"
#include "transport.hpp"

using namespace muster::host;

namespace {

thread_local std::string last_error;

template <class Body>
muster_result_t guarded(Body body) noexcept {
  try {
    body();
    return MUSTER_SUCCESS;
  } catch (const Failure& failure) {
    last_error = failure.what();
    return failure.result;
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";  // short enough to need none
    return MUSTER_ERROR_SYSTEM;
  } catch (const std::exception& error) {
    last_error = error.what();
    return MUSTER_ERROR_SYSTEM;
  }
}

template <class T>
T& need(T* pointer, const char* name) {
  require(pointer != nullptr, "the argument '", name, "' is null");
  return *pointer;
}

template <class T>
void copy_out(const std::vector<T>& values, T* destination, const char* name, size_t capacity,
              size_t* count) {
  need(count, "count") = values.size();
  if (capacity > 0)
    std::copy_n(values.begin(), std::min(capacity, values.size()), &need(destination, name));
}

template <class T>
std::span<T> need_list(T* list, size_t count, const char* name) {
  require(count <= muster::Status::max_ranks, "count is ", count, ", more than there can be ranks");
  return {count > 0 ? &need(list, name) : nullptr, count};
}

/// Deletes what may be the last use of a device, from any thread.
struct DeleteOnDevice {
  void operator()(muster_comm* comm) const {
    const SetUpScope scope(comm->device());
    delete comm;
  }
  void operator()(muster_buffer* buffer) const {
    const SetUpScope scope(buffer->comm.device());
    delete buffer;
  }
};
template <class T>
using Owned = std::unique_ptr<T, DeleteOnDevice>;

/// The calling thread's ranks in a collective call on communicators that are attached.
std::vector<Participant> participants(const char* action, std::span<muster_comm_t* const> comms) {
  std::vector<Participant> ranks;
  for (muster_comm_t* comm : comms) {
    const DeviceScope scope(need(comm, "comm").device());
    ranks.push_back(comm->participant(action));
  }
  return ranks;
}

muster_result_t report_status(muster_monitor_t* monitor, muster_status_report_t* destination,
                              Ledger::Then then) {
  return guarded([&] {
    require_initialized(need(destination, "report"), "MUSTER_STATUS_REPORT_INITIALIZER");
    thread_local Report last;
    last = need(monitor, "monitor").ledger().first_failure(then);
    write_within(*destination, last.plain());
  });
}

}  // namespace

const char* muster_last_error() { return last_error.c_str(); }

const char* muster_version() { return MUSTER_VERSION; }

int muster_built_with_nccl() { return NCCL_VERSION_CODE; }

int muster_decode_status(muster_status_t status, int* late_rank) {
  const auto decoded = muster::Status::from_bits(status);
  if (late_rank != nullptr) *late_rank = decoded.late_rank();
  return static_cast<int>(decoded.code());
}

muster_result_t muster_enable_transport() { return guarded(enable_transport); }

muster_result_t muster_monitor_create(int rank, double stall_seconds, int print_stalls,
                                      muster_monitor_t** monitor) {
  return guarded([&] {
    need(monitor, "monitor") = nullptr;
    *monitor = new muster_monitor(muster_monitor::Owner::caller, {.rank = rank}, stall_seconds,
                                  print_stalls != 0);
  });
}

muster_result_t muster_monitor_destroy(muster_monitor_t* monitor) {
  return guarded([&] {
    if (monitor == nullptr) return;
    require(monitor->owner() == muster_monitor::Owner::caller,
            "this monitor is part of a communicator: muster_comm_detach ends it");
    const SetUpScope scope(monitor->device());
    muster_monitor::wait_for_kernels(monitor->device(), monitor);
    delete monitor;
  });
}

muster_result_t muster_monitor_flag(muster_monitor_t* monitor, uint32_t** abort_flag) {
  return guarded([&] { need(abort_flag, "abort_flag") = &need(monitor, "monitor").page()->abort; });
}

muster_result_t muster_monitor_abort(muster_monitor_t* monitor) {
  return guarded([&] { need(monitor, "monitor").abort(); });
}

muster_result_t muster_monitor_roll_call(muster_monitor_t* monitor, muster_stall_t* stalls,
                                         size_t capacity, size_t* count) {
  return guarded(
      [&] { copy_out(need(monitor, "monitor").roll_call(), stalls, "stalls", capacity, count); });
}

muster_result_t muster_find_absent(const muster_stall_t* stalls, size_t stall_count, int* ranks,
                                   size_t capacity, size_t* count) {
  return guarded([&] {
    if (stall_count > 0) need(stalls, "stalls");
    require(stall_count <= PTRDIFF_MAX / sizeof *stalls, "stall_count is ", stall_count,
            ", more than memory holds");
    copy_out(find_absent({stalls, stall_count}), ranks, "ranks", capacity, count);
  });
}

muster_result_t muster_monitor_barrier_name(muster_monitor_t* monitor, uint32_t stall_index,
                                            const char** name, uint32_t* index) {
  return guarded([&] {
    std::tie(need(name, "name"), need(index, "index")) =
        need(monitor, "monitor").ledger().barrier_name(stall_index);
  });
}

muster_result_t muster_monitor_status(muster_monitor_t* monitor, muster_status_report_t* report) {
  return report_status(monitor, report, Ledger::Then::keep);
}

muster_result_t muster_monitor_clear_status(muster_monitor_t* monitor,
                                            muster_status_report_t* report) {
  return report_status(monitor, report, Ledger::Then::forget);
}

muster_result_t muster_comm_attach(ncclComm_t nccl, const muster_config_t* config,
                                   muster_comm_t** comm) {
  if (comm == nullptr) return guarded([&] { need(comm, "comm"); });
  return muster_comm_attach_all(&nccl, 1, config, nullptr, comm);
}

muster_result_t muster_comm_attach_all(const ncclComm_t* nccls, size_t count,
                                       const muster_config_t* config, muster_monitor_t* monitor,
                                       muster_comm_t** comms) {
  return guarded([&] {
    const char* action = "attach";
    std::ranges::fill(need_list(comms, count, "comms"), nullptr);
    require_nccl_version(NCCL_VERSION_CODE, "libmuster");
    std::vector<Owned<muster_comm>> made;
    std::vector<Participant> ranks;
    for (ncclComm_t nccl : need_list(nccls, count, "nccls")) {
      made.emplace_back(new muster_comm(nccl, config));
      ranks.push_back(made.back()->participant(action));
      ranks.back().monitor = monitor;
    }
    run_collective({action}, ranks, [&](size_t i) { made[i]->attach(config); });
    for (size_t i = 0; i < count; ++i) comms[i] = made[i].release();
  });
}

muster_result_t muster_comm_detach(muster_comm_t* comm) {
  return guarded([&] {
    if (comm == nullptr) return;
    require(comm->buffer_count() == 0, "cannot detach: free its ", comm->buffer_count(),
            " buffers first");
    require(comm->isolated_count() == 0, "cannot detach: release its ", comm->isolated_count(),
            " sets of isolated barriers first");
    const SetUpScope scope(comm->device());
    muster_monitor::wait_for_kernels(comm->device(), &comm->monitor());
    delete comm;
  });
}

muster_result_t muster_comm_enable_statistics(muster_comm_t* comm, int enabled) {
  return guarded([&] { need(comm, "comm").statistics().enable(enabled != 0); });
}

muster_result_t muster_comm_statistics(muster_comm_t* comm,
                                       const muster_barrier_statistics_t** barriers,
                                       size_t* count) {
  return guarded([&] {
    thread_local std::vector<BarrierReading> readings;
    thread_local std::vector<muster_barrier_statistics_t> plain;
    need(barriers, "barriers") = nullptr;
    need(count, "count") = 0;
    readings = need(comm, "comm").statistics().read(std::chrono::seconds(10)).barriers;
    plain.resize(readings.size());
    std::ranges::transform(readings, plain.begin(), &BarrierReading::plain);
    *barriers = plain.data();
    *count = plain.size();
  });
}

muster_result_t muster_comm_clear_statistics(muster_comm_t* comm) {
  return guarded([&] { need(comm, "comm").statistics().clear(); });
}

muster_result_t muster_comm_write_statistics(muster_comm_t* comm, const char* folder) {
  return guarded([&] { need(comm, "comm").scribe().write_on_request(folder); });
}

muster_result_t muster_comm_info(const muster_comm_t* comm, muster_comm_info_t* info) {
  return guarded([&] {
    require_initialized(need(info, "info"), "MUSTER_COMM_INFO_INITIALIZER");
    write_within(*info, need(comm, "comm").info());
  });
}

muster_result_t muster_comm_device(const muster_comm_t* comm, void* device_comm, size_t size) {
  return guarded([&] {
    const muster_barriers& own = need(comm, "comm").own_barriers();
    comm->copy_device_comm(own, &need(static_cast<char*>(device_comm), "device_comm"), size);
  });
}

muster_result_t muster_comm_reset(muster_comm_t* comm) { return muster_comm_reset_all(&comm, 1); }

muster_result_t muster_comm_reset_all(muster_comm_t* const* comms, size_t count) {
  return guarded([&] {
    const Call call{.action = "reset", .outlasts_earlier_abort = true};
    run_collective(call, participants(call.action, need_list(comms, count, "comms")),
                   [&](size_t i) { comms[i]->reset(); });
  });
}

muster_result_t muster_comm_gather(muster_comm_t* comm, const int64_t* values, size_t count,
                                   int64_t* all) {
  return guarded([&] {
    const char* action = "gather values";
    run_collective({action}, participants(action, {&comm, 1}),
                   [&](size_t /*i*/) { comm->gather(values, count, all); });
  });
}

muster_result_t muster_comm_resident_ctas(const muster_comm_t* comm, void* function, int threads,
                                          size_t shared_bytes, int* ctas) {
  return guarded([&] {
    need(ctas, "ctas") = 0;
    const Residency& residency = need(comm, "comm").residency();
    require(function != nullptr, "the argument 'function' is null");
    const SetUpScope scope(comm->device());
    *ctas = residency.ctas(function, threads, shared_bytes);
  });
}

muster_result_t muster_comm_reserve(muster_comm_t* comm, const char* name, int size,
                                    muster_barriers_t** barriers, uint64_t* device_handle) {
  return muster_comm_reserve_all(&comm, 1, name, size, barriers, device_handle);
}

muster_result_t muster_comm_reserve_all(muster_comm_t* const* comms, size_t count, const char* name,
                                        int size, muster_barriers_t** barriers,
                                        uint64_t* device_handles) {
  return guarded([&] {
    const char* action = "reserve barriers";
    std::ranges::fill(need_list(barriers, count, "barriers"), nullptr);
    std::ranges::fill(need_list(device_handles, count, "device_handles"), 0);
    std::vector<muster_barriers*> made(count);
    run_collective({action}, participants(action, need_list(comms, count, "comms")),
                   [&](size_t i) { made[i] = &comms[i]->reserve(name, size); });
    for (size_t i = 0; i < count; ++i) {
      barriers[i] = made[i];
      device_handles[i] = made[i]->device_handle();
    }
  });
}

muster_result_t muster_comm_reserve_isolated(muster_comm_t* comm, const char* name, int size,
                                             muster_barriers_t** barriers,
                                             uint64_t* device_handle) {
  return guarded([&] {
    const char* action = "reserve isolated barriers";
    need(barriers, "barriers") = nullptr;
    need(device_handle, "device_handle") = 0;
    muster_barriers* made = nullptr;
    run_collective({action}, participants(action, {&comm, 1}),
                   [&](size_t /*i*/) { made = &comm->reserve_isolated(name, size); });
    *barriers = made;
    *device_handle = made->device_handle();
  });
}

muster_result_t muster_barriers_release(muster_barriers_t* barriers) {
  return guarded([&] {
    if (barriers == nullptr) return;
    require(barriers->isolation.has_value(),
            "only isolated barriers can be released: others last until muster_comm_detach");
    muster_comm& comm = barriers->comm();
    const SetUpScope scope(comm.device());
    muster_monitor::wait_for_kernels(comm.device());
    comm.release(*barriers);
  });
}

muster_result_t muster_barriers_status_words(const muster_barriers_t* barriers,
                                             muster_status_t** words) {
  return guarded([&] {
    need(words, "words") = nullptr;
    const std::optional<Isolation>& isolation = need(barriers, "barriers").isolation;
    require(isolation.has_value(), "only isolated barriers have status words");
    *words = isolation->lodging.status_words->data();
  });
}

muster_result_t muster_barriers_device(const muster_barriers_t* barriers, void* device_comm,
                                       size_t size) {
  return guarded([&] {
    const muster_comm& comm = need(barriers, "barriers").comm();
    comm.copy_device_comm(*barriers, &need(static_cast<char*>(device_comm), "device_comm"), size);
  });
}

muster_result_t muster_buffer_allocate(muster_comm_t* comm, size_t bytes, muster_buffer_t** buffer,
                                       void** data, ncclWindow_t* window) {
  const muster_result_t result = guarded([&] {
    need(buffer, "buffer") = nullptr;
    need(data, "data") = nullptr;
    need(window, "window") = nullptr;
  });
  if (result != MUSTER_SUCCESS) return result;
  return muster_buffer_allocate_all(&comm, 1, bytes, buffer, data, window);
}

muster_result_t muster_buffer_allocate_all(muster_comm_t* const* comms, size_t count, size_t bytes,
                                           muster_buffer_t** buffers, void** data,
                                           ncclWindow_t* windows) {
  return guarded([&] {
    const char* action = "allocate a symmetric buffer";
    std::ranges::fill(need_list(buffers, count, "buffers"), nullptr);
    std::ranges::fill(need_list(data, count, "data"), nullptr);
    std::ranges::fill(need_list(windows, count, "windows"), nullptr);
    std::vector<Owned<muster_buffer>> made(count);
    run_collective({action}, participants(action, need_list(comms, count, "comms")),
                   [&](size_t i) { made[i].reset(new muster_buffer(*comms[i], bytes)); });
    for (size_t i = 0; i < count; ++i) {
      data[i] = made[i]->window.data();
      windows[i] = made[i]->window.get();
      buffers[i] = made[i].release();
    }
  });
}

muster_result_t muster_buffer_free(muster_buffer_t* buffer) {
  return guarded([&] {
    if (buffer == nullptr) return;
    const SetUpScope scope(buffer->comm.device());
    muster_monitor::wait_for_kernels(buffer->comm.device());
    delete buffer;
  });
}

muster_result_t muster_buffer_clear_on_reset(muster_buffer_t* buffer) {
  return guarded([&] { need(buffer, "buffer").clears_on_reset = true; });
}

muster_result_t muster_window_info(const muster_comm_t* comm, ncclWindow_t window,
                                   muster_window_info_t* info) {
  return guarded([&] { need(info, "info") = need(comm, "comm").describe(window); });
}

muster_result_t muster_buffer_find(const muster_comm_t* comm, const void* address,
                                   muster_buffer_position_t* position) {
  return guarded([&] {
    require_initialized(need(position, "position"), "MUSTER_BUFFER_POSITION_INITIALIZER");
    write_within(*position, need(comm, "comm").find_buffer(address));
  });
}

muster_result_t muster_stream_barrier(muster_comm_t* comm, cudaStream_t stream,
                                      const muster_stream_options_t* options) {
  return guarded([&] {
    const DeviceScope scope(need(comm, "comm").device());
    const muster_stream_options_t full =
        read_over(MUSTER_STREAM_OPTIONS_INITIALIZER, options, "MUSTER_STREAM_OPTIONS_INITIALIZER");
    comm->enqueue_barrier(stream, full);
  });
}

muster_result_t muster_stream_status(muster_comm_t* comm, muster_status_t* status) {
  return guarded([&] {
    muster_status_t& result = need(status, "status");
    result = need(comm, "comm").stream_barrier().take_status();
  });
}
