// The host API for C++17: owners for the handles of muster.h, which documents each call in full.
// Errors are thrown as muster::Error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "muster/device_comm.hpp"
#include "muster/muster.h"
#include "muster/types.hpp"

namespace muster {

class Error : public std::runtime_error {
 public:
  Error(muster_result_t result, const std::string& message)
      : std::runtime_error(message), result_(result) {}

  muster_result_t result() const { return result_; }

 private:
  muster_result_t result_;
};

namespace detail {

struct Loan;  // in borrow.hpp

inline void check(muster_result_t result) {
  if (result != MUSTER_SUCCESS) throw Error(result, muster_last_error());
}

/// Only the program's own CUDA runtime knows its __global__ functions. That may make a context on
/// the current device, and cannot return a thread to having none, so another thread asks it.
inline cudaKernel_t kernel_of(const void* function, int device) {
  cudaKernel_t kernel = nullptr;
  cudaError_t result = cudaSuccess;
  std::thread([&] {
    result = cudaSetDevice(device);
    if (result == cudaSuccess) result = cudaGetKernel(&kernel, function);
  }).join();
  if (result == cudaSuccess) return kernel;
  const bool unknown = result == cudaErrorInvalidDeviceFunction ||
                       result == cudaErrorInvalidResourceHandle ||
                       result == cudaErrorSymbolNotFound || result == cudaErrorInvalidValue;
  throw Error(unknown ? MUSTER_ERROR_INVALID_ARGUMENT : MUSTER_ERROR_CUDA,
              std::string("cannot find the kernel among this program's __global__ functions: ") +
                  cudaGetErrorString(result));
}

}  // namespace detail

/// Lets GIN run with no RDMA. Call it before the process makes its first NCCL communicator.
inline void enable_transport() { detail::check(muster_enable_transport()); }

/// "`rank` has waited `seconds` for `late_rank`."
using Stall = muster_stall_t;

/// The ranks at the ends of the chains in roll calls that the caller gathered from several ranks.
inline std::vector<int> find_absent(const std::vector<Stall>& stalls) {
  std::vector<int> ranks(stalls.size());
  std::size_t count = 0;
  detail::check(
      muster_find_absent(stalls.data(), stalls.size(), ranks.data(), ranks.size(), &count));
  ranks.resize(count);
  return ranks;
}

/// A stall's barrier, as its kernel knows it.
struct BarrierName {
  std::string name;  ///< empty unless it was reserved
  std::uint32_t index;
};

using WaitKind = detail::WaitKind;
using Refusal = detail::Refusal;

/// A failed call in one of this rank's kernels, or none.
struct StatusReport {
  Status status;  ///< as the kernel got it
  Refusal cause;
  WaitKind kind;
  int team;  ///< or the hierarchy, or the GIN context; -1 on NCCL's handles
  std::uint32_t index;
  std::string name;  ///< what the barrier was reserved under
  int rank;
  int late_rank;
  std::uint32_t tag;        ///< in a mismatch, this rank's
  std::uint32_t other_tag;  ///< and another member's
  std::string message;      ///< the cause and the remedy, on one line

  /// True if no call has failed.
  explicit operator bool() const { return static_cast<bool>(status); }
};

/// The waits in which `rank` came last.
using Lateness = muster_lateness_t;

/// This rank's waits on one index of one kind.
struct BarrierStatistics {
  std::string name;  ///< what it was reserved under
  WaitKind kind;
  std::uint32_t index;
  bool and_above;                    ///< whether this covers all higher indices too
  std::optional<std::uint32_t> tag;  ///< of the last tagged wait
  std::uint64_t rounds;
  std::uint64_t waited_ns;
  std::uint64_t longest_ns;
  std::vector<Lateness> last;  ///< whoever cost the most time first
};

/// Abort, roll call and status. Any thread may use them, also while kernels spin.
class Monitor {
 public:
  /// For kernels that have an ncclDevComm of their own. A Comm is a Monitor already.
  explicit Monitor(int rank, double stall_seconds = 30, bool print_stalls = true) {
    detail::check(muster_monitor_create(rank, stall_seconds, print_stalls ? 1 : 0, &monitor_));
    owned_.reset(monitor_);
  }

  /// Makes sessions on `comm` use this monitor, which must outlive their kernels.
  void watch(ncclDevComm& comm) const {
    detail::check(muster_monitor_flag(monitor_, &comm.abortFlag));
  }

  /// Ends this rank's waits, now and until a reset, with StatusCode::aborted. A collective call
  /// that is waiting throws.
  void abort() const { detail::check(muster_monitor_abort(monitor_)); }

  /// Whom this rank's stalled waits lack right now.
  std::vector<Stall> roll_call() const {
    std::vector<Stall> stalls(detail::MonitorPage::entry_count);
    std::size_t count = 0;
    detail::check(muster_monitor_roll_call(monitor_, stalls.data(), stalls.size(), &count));
    stalls.resize(count < stalls.size() ? count : stalls.size());
    return stalls;
  }

  /// A stall numbers reserved barriers apart from all others. This translates it.
  BarrierName barrier_name(const Stall& stall) const {
    const char* name = nullptr;
    std::uint32_t index = 0;
    detail::check(muster_monitor_barrier_name(monitor_, stall.index, &name, &index));
    return {name, index};
  }

  /// The first failure of the calls that have run, until it is cleared or reset. It does not wait.
  StatusReport status() const { return report(muster_monitor_status); }

  /// Returns status(), and forgets it. A refusal that came after a failed wait is then the first.
  StatusReport clear_status() const { return report(muster_monitor_clear_status); }

 private:
  friend class Comm;
  Monitor() = default;

  StatusReport report(decltype(&muster_monitor_status) ask) const {
    muster_status_report_t plain = MUSTER_STATUS_REPORT_INITIALIZER;
    detail::check(ask(monitor_, &plain));
    return {Status::from_bits(plain.status),
            static_cast<Refusal>(plain.cause),
            static_cast<WaitKind>(plain.kind),
            plain.team,
            plain.index,
            plain.name,
            plain.rank,
            plain.late_rank,
            plain.tag,
            plain.other_tag,
            plain.message};
  }

  muster_monitor_t* monitor_ = nullptr;
  std::unique_ptr<muster_monitor_t, decltype(&muster_monitor_destroy)> owned_{
      nullptr, muster_monitor_destroy};
};

/// The world ranks first, first + stride, ..., `size` of them. Without `first`, each whole block of
/// size * stride ranks splits into `stride` such teams, and a rank sees its own.
struct TeamShape {
  int size;
  int stride = 1;
  int first = MUSTER_TEAM_REPEATED;
};

/// The inner team lies within an LSA team; the two share only the calling rank.
struct HierarchyShape {
  Team inner;
  Team outer;
};

enum class GinConnections {
  automatic =
      MUSTER_GIN_AUTOMATIC,  ///< none with one LSA team; otherwise the best that NCCL offers
  none = MUSTER_GIN_NONE,
  rail = MUSTER_GIN_RAIL,
  full = MUSTER_GIN_FULL,
};

/// Equal on all ranks, except for the two stall settings.
struct Config {
  int barriers = 64;                        ///< indices for each kind of barrier on each team
  int stream_barriers = 1;                  ///< indices for stream barriers
  std::vector<TeamShape> teams;             ///< named by declared_team(position)
  std::vector<HierarchyShape> hierarchies;  ///< named by declared_hierarchy(position)
  bool multimem = false;                    ///< use multicast on the LSA team, where NCCL has it
  GinConnections gin = GinConnections::automatic;
  int gin_contexts = 1;
  int gin_signals = 0;             ///< for the caller's own use, numbered from 0
  int gin_fan_out = 16;            ///< larger teams take O(log N) signals without a Put fence
  bool gin_strong_signals = true;  ///< false admits EFA GDA: see muster_config_t
  double stall_seconds = 30;       ///< when a wait starts to answer the roll call
  bool print_stalls = true;        ///< on stderr; also refusals, unequal tags and final failures
  bool final_timeouts = false;     ///< any failure ends every rank's waits, until Comm::reset()
  int gin_reserved_signals = 0;    ///< for Comm::reserve to draw on
  int grid_barriers = 1;           ///< indices for grid barriers, on each hierarchy
  bool gin_compact = false;        ///< few GIN signals, for more steps: see muster_config_t
};

/// `count` 32-bit words of this rank's device memory.
using Flags = muster_flags_t;

struct StreamOptions {
  std::uint32_t index = 0;  ///< streams that run side by side need their own
  Fence fence = Fence::all;
  Timeout timeout;
  bool dependent_launch = false;  ///< overlap its launch with the kernels before and after it
  bool retry = false;             ///< do not arrive, but resume the barrier that timed out
  std::vector<Flags> reset;       ///< zeroed once every rank has arrived, and before any leaves
  Status* status = nullptr;       ///< memory that the device can write gets the result
  Order order = Order::acq_rel;   ///< or Order::kernel_boundary, which spares the release fence
};

/// Zeroed device memory of equal size on every rank. It keeps its Comm's attachment alive.
template <class T>
class Buffer {
 public:
  /// This rank's copy, for CUDA's and NCCL's host calls. Symmetric::local() is another address of
  /// the same memory, which NCCL does not recognise as a window.
  T* data() const { return data_; }
  std::size_t size() const { return size_; }
  /// For kernels.
  Symmetric<T> device() const { return device_; }
  ncclWindow_t window() const { return device_.window(); }

  /// Makes every Comm::reset() zero it, as mailboxes and flags need. Call it on every rank.
  void clear_on_reset() const { detail::check(muster_buffer_clear_on_reset(buffer_.get())); }

 private:
  friend class Comm;
  Buffer() = default;

  struct Free {
    std::shared_ptr<muster_comm_t> comm;
    void operator()(muster_buffer_t* buffer) const { muster_buffer_free(buffer); }
  };

  std::unique_ptr<muster_buffer_t, Free> buffer_;
  T* data_ = nullptr;
  std::size_t size_ = 0;
  Symmetric<T> device_;
};

/// The indices 0 to size() - 1 of each kind of barrier on each team, which nothing else uses. It
/// keeps its Comm's attachment alive.
class Barriers {
 public:
  const std::string& name() const { return name_; }
  int size() const { return device_.barriers(); }
  /// Kernels take these in place of the Comm's.
  const DeviceComm& device() const { return device_; }
  std::uint64_t device_handle() const { return device_handle_; }

 private:
  friend class Comm;
  Barriers() = default;

  std::shared_ptr<muster_comm_t> comm_;
  std::string name_;
  std::uint64_t device_handle_ = 0;
  DeviceComm device_{};
};

/// Barrier storage on top of the caller's NCCL communicator. Several may attach to one, and either
/// may be destroyed first. It detaches once its buffers and barriers are gone too. That waits for
/// this rank's device, and is not collective.
class Comm : public Monitor {
 public:
  /// Collective. Aborting `monitor` ends the call.
  explicit Comm(ncclComm_t nccl, const Config& config = {}, const Monitor* monitor = nullptr)
      : Comm(std::move(attach_all({nccl}, config, monitor).front())) {}

  /// Collective. Attaches all of a thread's ranks at once, as after ncclCommInitAll.
  static std::vector<Comm> attach_all(const std::vector<ncclComm_t>& nccls,
                                      const Config& config = {}, const Monitor* monitor = nullptr) {
    std::vector<Comm> comms;
    for (Handle& handle : attach(nccls, config, monitor))
      comms.push_back(Comm(Attached{std::move(handle)}));
    return comms;
  }

  /// For CUDA C++ kernels, which take it by value.
  const DeviceComm& device() const { return device_; }
  /// For kernels that use the C ABI.
  std::uint64_t device_handle() const { return info_.device_handle; }
  muster_comm_t* get() const { return comm_.get(); }
  /// For an object that must keep the attachment alive.
  std::shared_ptr<muster_comm_t> share() const { return comm_; }

  int rank() const { return info_.rank; }
  int size() const { return info_.size; }
  int lsa_rank() const { return info_.lsa_rank; }
  int lsa_size() const { return info_.lsa_size; }
  /// What GinConnections::automatic came to.
  GinConnections gin() const { return GinConnections{info_.gin}; }

  /// How many CTAs of `kernel` this rank can keep resident at once: the largest grid in which every
  /// CTA may wait in a GridBarrier. Ranks that share a GPU get a part each. Not collective.
  int resident_ctas(cudaKernel_t kernel, int threads, std::size_t shared_bytes = 0) const {
    int ctas = 0;
    detail::check(muster_comm_resident_ctas(get(), kernel, threads, shared_bytes, &ctas));
    return ctas;
  }

  /// The same for a __global__ function.
  template <class... Parameters>
  int resident_ctas(void (*kernel)(Parameters...), int threads,
                    std::size_t shared_bytes = 0) const {
    const auto* function = reinterpret_cast<const void*>(kernel);
    return resident_ctas(
        function != nullptr ? detail::kernel_of(function, info_.cuda_device) : nullptr, threads,
        shared_bytes);
  }

  /// Collective, with the same count on every rank.
  template <class T>
  Buffer<T> allocate(std::size_t count) const {
    return std::move(allocate_on<T>(this, 1, count).front());
  }

  /// Collective. Allocates for all of a thread's ranks at once.
  template <class T>
  static std::vector<Buffer<T>> allocate_all(const std::vector<Comm>& comms, std::size_t count) {
    return allocate_on<T>(comms.data(), comms.size(), count);
  }

  /// Collective, with the same name and count on every rank. A name can be used once.
  Barriers reserve(const std::string& name, int count) const {
    return std::move(reserve_on(this, 1, name, count).front());
  }

  /// Collective. Reserves for all of a thread's ranks at once.
  static std::vector<Barriers> reserve_all(const std::vector<Comm>& comms, const std::string& name,
                                           int count) {
    return reserve_on(comms.data(), comms.size(), name, count);
  }

  /// Collective, also after an abort. Waits for this rank's device, and then makes the barriers,
  /// signals and status as new. Handles, buffers and captured graphs stay valid.
  void reset() const { detail::check(muster_comm_reset(get())); }

  /// Collective. Resets all of a thread's ranks at once.
  static void reset_all(const std::vector<Comm>& comms) {
    detail::check(
        muster_comm_reset_all(handles_of(comms.data(), comms.size()).data(), comms.size()));
  }

  /// For the launches that follow, those of captured graphs too. No call for statistics is
  /// collective, and any thread may make them.
  void enable_statistics(bool enabled = true) const {
    detail::check(muster_comm_enable_statistics(get(), enabled ? 1 : 0));
  }

  /// It does not wait for kernels: synchronise first.
  std::vector<BarrierStatistics> statistics() const {
    const muster_barrier_statistics_t* plain = nullptr;
    std::size_t count = 0;
    detail::check(muster_comm_statistics(get(), &plain, &count));
    std::vector<BarrierStatistics> all;
    for (; all.size() < count; ++plain) {
      all.push_back({plain->name,
                     static_cast<WaitKind>(plain->kind),
                     plain->index,
                     plain->and_above != 0,
                     plain->tagged != 0 ? std::optional(plain->tag) : std::nullopt,
                     plain->rounds,
                     plain->waited_ns,
                     plain->longest_ns,
                     {plain->last, plain->last + plain->last_count}});
    }
    return all;
  }

  void clear_statistics() const { detail::check(muster_comm_clear_statistics(get())); }

  /// Writes this rank's file for `python -m muster report`, by default to MUSTER_STATISTICS_FOLDER.
  void write_statistics(const std::string& folder = {}) const {
    detail::check(muster_comm_write_statistics(get(), folder.empty() ? nullptr : folder.c_str()));
  }

  /// The start of a window that the caller registered with NCCL.
  template <class T>
  Symmetric<T> symmetric(ncclWindow_t window) const {
    muster_window_info_t info;
    detail::check(muster_window_info(get(), window, &info));
    return Symmetric<T>(info);
  }

  /// Enqueues a barrier across all ranks. It does not wait on the host, and can be captured.
  void stream_barrier(cudaStream_t stream, const StreamOptions& options = {}) const {
    muster_stream_options_t plain = MUSTER_STREAM_OPTIONS_INITIALIZER;
    plain.index = options.index;
    plain.fence = static_cast<std::uint32_t>(options.fence);
    plain.timeout_ns = options.timeout.in_nanoseconds();
    plain.dependent_launch = options.dependent_launch ? 1 : 0;
    plain.retry = options.retry ? 1 : 0;
    plain.reset = options.reset.data();
    plain.reset_count = options.reset.size();
    plain.status = reinterpret_cast<muster_status_t*>(options.status);
    plain.order = static_cast<std::uint32_t>(options.order);
    detail::check(muster_stream_barrier(get(), stream, &plain));
  }

  /// The first failure of the stream barriers that have run since the last such call, or ok.
  Status stream_status() const {
    muster_status_t status = 0;
    detail::check(muster_stream_status(get(), &status));
    return Status::from_bits(status);
  }

 private:
  friend struct detail::Loan;
  using Handle = std::shared_ptr<muster_comm_t>;
  struct Attached {
    Handle handle;
  };

  explicit Comm(Attached attached) : comm_(std::move(attached.handle)) {
    detail::check(muster_comm_info(get(), &info_));
    detail::check(muster_comm_device(get(), &device_, sizeof device_));
    monitor_ = info_.monitor;
    watch(device_.nccl_);
  }

  static std::vector<muster_comm_t*> handles_of(const Comm* comms, std::size_t ranks) {
    std::vector<muster_comm_t*> handles(ranks);
    for (std::size_t i = 0; i < ranks; ++i) handles[i] = comms[i].get();
    return handles;
  }

  static std::vector<Barriers> reserve_on(const Comm* comms, std::size_t ranks,
                                          const std::string& name, int count) {
    std::vector<muster_barriers_t*> handles(ranks);
    std::vector<std::uint64_t> device_handles(ranks);
    // C would cut a name short at a null character. Without one, every rank hears of the error.
    const char* text = name.find('\0') == std::string::npos ? name.c_str() : nullptr;
    detail::check(muster_comm_reserve_all(handles_of(comms, ranks).data(), ranks, text, count,
                                          handles.data(), device_handles.data()));
    std::vector<Barriers> all;
    all.reserve(ranks);
    for (std::size_t i = 0; i < ranks; ++i)
      all.push_back(comms[i].named(handles[i], name, device_handles[i]));
    return all;
  }

  Barriers named(const muster_barriers_t* handle, const std::string& name,
                 std::uint64_t device_handle) const {
    Barriers barriers;
    barriers.comm_ = comm_;
    barriers.name_ = name;
    barriers.device_handle_ = device_handle;
    detail::check(muster_barriers_device(handle, &barriers.device_, sizeof(DeviceComm)));
    watch(barriers.device_.nccl_);
    return barriers;
  }

  template <class T>
  static std::vector<Buffer<T>> allocate_on(const Comm* comms, std::size_t ranks,
                                            std::size_t count) {
    constexpr std::size_t most = std::numeric_limits<std::size_t>::max();
    const std::size_t bytes = count > most / sizeof(T) ? most : count * sizeof(T);
    const std::vector<muster_comm_t*> owners = handles_of(comms, ranks);
    std::vector<muster_buffer_t*> handles(ranks);
    std::vector<void*> data(ranks);
    std::vector<ncclWindow_t> windows(ranks);
    std::vector<Buffer<T>> buffers;
    buffers.reserve(ranks);
    detail::check(muster_buffer_allocate_all(owners.data(), ranks, bytes, handles.data(),
                                             data.data(), windows.data()));
    for (std::size_t i = 0; i < ranks; ++i) {
      buffers.push_back(Buffer<T>());
      buffers[i].buffer_ = {handles[i], {comms[i].comm_}};
      buffers[i].data_ = static_cast<T*>(data[i]);
      buffers[i].size_ = count;
    }
    for (std::size_t i = 0; i < ranks; ++i) buffers[i].device_ = comms[i].symmetric<T>(windows[i]);
    return buffers;
  }

  static std::vector<Handle> attach(const std::vector<ncclComm_t>& nccls, const Config& config,
                                    const Monitor* monitor) {
    std::vector<muster_team_shape_t> teams;
    teams.reserve(config.teams.size());
    for (const TeamShape& team : config.teams)
      teams.push_back({team.size, team.stride, team.first});
    std::vector<muster_hierarchy_shape_t> hierarchies;
    hierarchies.reserve(config.hierarchies.size());
    for (const auto& [inner, outer] : config.hierarchies) {
      hierarchies.push_back({static_cast<int>(inner), static_cast<int>(outer)});
    }

    muster_config_t plain = MUSTER_CONFIG_INITIALIZER;
    plain.barriers = config.barriers;
    plain.stream_barriers = config.stream_barriers;
    plain.multimem = config.multimem ? 1 : 0;
    plain.gin = static_cast<int>(config.gin);
    plain.gin_contexts = config.gin_contexts;
    plain.gin_signals = config.gin_signals;
    plain.gin_fan_out = config.gin_fan_out;
    plain.gin_strong_signals = config.gin_strong_signals ? 1 : 0;
    plain.print_stalls = config.print_stalls ? 1 : 0;
    plain.stall_seconds = config.stall_seconds;
    plain.final_timeouts = config.final_timeouts ? 1 : 0;
    plain.gin_reserved_signals = config.gin_reserved_signals;
    plain.grid_barriers = config.grid_barriers;
    plain.gin_compact = config.gin_compact ? 1 : 0;
    plain.teams = teams.data();
    plain.team_count = teams.size();
    plain.hierarchies = hierarchies.data();
    plain.hierarchy_count = hierarchies.size();
    std::vector<muster_comm_t*> comms(nccls.size());
    std::vector<Handle> handles;
    handles.reserve(comms.size());
    detail::check(muster_comm_attach_all(nccls.data(), nccls.size(), &plain,
                                         monitor != nullptr ? monitor->monitor_ : nullptr,
                                         comms.data()));
    for (muster_comm_t* comm : comms) handles.emplace_back(comm, muster_comm_detach);
    return handles;
  }

  Handle comm_;
  muster_comm_info_t info_ = MUSTER_COMM_INFO_INITIALIZER;
  DeviceComm device_{};
};

}  // namespace muster
