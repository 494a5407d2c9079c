// An attachment to an NCCL communicator, and the buffers made on it.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "backend.hpp"
#include "barriers.hpp"
#include "collective.hpp"
#include "exchange.hpp"
#include "monitor.hpp"
#include "nccl.hpp"
#include "neighbours.hpp"
#include "plan.hpp"
#include "residency.hpp"
#include "scribe.hpp"
#include "signal_reset.hpp"
#include "statistics.hpp"
#include "stream_barrier.hpp"
#include "window.hpp"

struct muster_comm {
 public:
  /// Not collective, and makes no CUDA call. Destroy it in a SetUpScope.
  muster_comm(ncclComm_t nccl, const muster_config_t* config);
  ~muster_comm();

  /// Collective.
  void attach(const muster_config_t* config);

  /// Collective.
  muster_barriers& reserve(const char* name, int count);
  /// Collective.
  muster_barriers& reserve_isolated(const char* name, int count);
  /// Precondition: a SetUpScope, and no kernel uses them.
  void release(muster_barriers& isolated);
  /// Collective.
  void reset();
  /// Collective.
  void gather(const std::int64_t* values, std::size_t count, std::int64_t* all);

  /// This rank, for run_collective. Throws if it can make no more collective calls.
  muster::host::Participant participant(const char* action);
  /// For the bodies of collective calls.
  muster::host::Exchange& exchange() { return *exchange_; }

  int device() const { return nccl_.properties().cudaDev; }
  std::size_t buffer_count() const;
  std::size_t isolated_count() const;
  muster_buffer_position_t find_buffer(const void* address) const;
  const muster_monitor& monitor() const { return *monitor_; }
  muster_comm_info_t info() const;
  muster_window_info_t describe(ncclWindow_t window) const;
  const muster::host::StreamBarrier& stream_barrier() const { return *stream_barrier_; }
  const muster::host::Residency& residency() const { return *residency_; }
  muster::host::Statistics& statistics() { return *statistics_; }
  muster::host::Scribe& scribe() { return *scribe_; }

  void enqueue_barrier(cudaStream_t stream, const muster_stream_options_t& options) const;

  const muster_barriers& own_barriers() const { return barriers_.front(); }
  /// Fills in the caller's muster::DeviceComm.
  void copy_device_comm(const muster_barriers& barriers, void* destination, std::size_t size) const;

 private:
  friend struct muster_buffer;

  /// Throws unless the GIN backend of that ncclGinType_t can serve the settings and the plan.
  const muster::host::Backend& admit_backend(int type, const muster::host::Plan& sizes) const;
  void publish();
  muster::detail::Topology topology(int barriers, muster::detail::MonitorPage* page) const;
  muster::host::Subject subject(const char* name, int barriers) const;
  muster::host::Lodging find_lodging(const muster::host::Plan& sizes);
  /// Collective. Drains the networks of the isolated barriers that no rank has released.
  void drain_isolated(const char* action);
  /// Collective.
  void drain(muster::host::SignalReset& signals, const ncclDevComm& nccl, const char* action);
  /// Zeroes all that kernels have left behind. Precondition: nothing is running or in flight.
  void wipe();

  /// Notes whether NCCL's communicator has ended. Call it before anything that would use that.
  void look_for_nccl() const;
  void lose_nccl() const;
  void require_nccl(const char* action) const;

  mutable muster::host::Nccl nccl_;
  std::optional<muster::host::Exchange> exchange_;
  muster::host::Settings settings_{};
  muster::host::Position position_{};
  muster::host::Plan sizes_{};
  const muster::host::Backend* backend_ = nullptr;  ///< with GIN
  int next_pool_signal_ = 0;
  bool multimem_ = false;
  mutable std::optional<muster_monitor> monitor_;
  std::optional<muster::host::Neighbours> neighbours_;
  std::optional<muster::host::Residency> residency_;
  std::optional<muster::host::StreamBarrier> stream_barrier_;
  std::optional<muster::host::SignalReset> signal_reset_;  ///< with GIN
  /// For the bitcode and the stream barrier, and for the caller's kernels unless they were built
  /// against another NCCL and need the second.
  std::optional<muster::host::NcclDeviceComm> own_device_comm_;
  std::optional<muster::host::NcclDeviceComm> callers_device_comm_;
  std::optional<muster::host::Mirror> signal_shadows_;
  ncclDevComm device_nccl_{};  ///< the first, as kernels get it
  /// Whether the caller has the second, with GIN contexts that the library's kernels cannot drive.
  mutable std::atomic<bool> has_foreign_contexts_ = false;
  /// Whether it has yet to hear that stream barriers cannot fence those.
  mutable std::atomic<bool> owes_fence_warning_ = false;
  std::list<muster_barriers> barriers_;  ///< its own, and then the reservations
  mutable std::mutex isolated_mutex_;    ///< any thread may release them
  std::list<muster_barriers> isolated_;
  std::vector<muster::host::Lodging> vacancies_;
  std::int64_t isolated_made_ = 0;
  std::atomic<std::uint64_t> resets_ = 0;
  mutable std::mutex buffers_mutex_;
  std::map<ncclWindow_t, const muster_buffer*> buffers_;
  /// Each buffer twice: at the start of its data, and of this rank's copy in its window.
  std::map<std::uintptr_t, const muster_buffer*> buffers_by_address_;
  std::uint64_t buffers_made_ = 0;
  std::optional<muster::host::Statistics> statistics_;
  std::optional<muster::host::Scribe> scribe_;
  /// Aborts this rank's waits once NCCL's communicator has ended. Last, so that it stops first.
  std::jthread nccl_watcher_;
};

struct muster_buffer {
 public:
  /// Collective.
  muster_buffer(muster_comm& owner, std::size_t size);
  /// Precondition: a SetUpScope.
  ~muster_buffer();
  muster_buffer(const muster_buffer&) = delete;
  muster_buffer& operator=(const muster_buffer&) = delete;

  muster_comm& comm;
  muster::host::Window window;
  std::size_t bytes;
  std::uint64_t number;  ///< equal on all ranks
  muster_window_info_t info;
  std::atomic<bool> clears_on_reset = false;

 private:
  std::array<std::uintptr_t, 2> starts() const;
};
