// The user's communicator, and the NCCL objects that the library makes on it.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <functional>
#include <string>

#include "muster/detail/nccl_headers.hpp"
#include "plan.hpp"
#include "versions.hpp"

namespace muster::host {

/// Throws unless the loaded libnccl can serve code that was built against `version`.
void require_nccl_version(int version, const char* built_thing);

/// Throws if the calling thread is between ncclGroupStart and ncclGroupEnd.
void require_no_group(const char* action);

/// What NCCL says about a communicator, and what may still be done with it. It does not own it.
class Nccl {
 public:
  enum class State {
    usable,
    out_of_step,  ///< a collective call stopped halfway, so no other can follow
    abandoned,    ///< another thread may be destroying it: what it holds is left to it
    destroyed,
  };

  /// Throws if the communicator has no device API.
  explicit Nccl(ncclComm_t comm);

  ncclComm_t comm() const { return comm_; }
  const ncclCommProperties_t& properties() const { return properties_; }

  State state() const { return state_; }
  bool may_be_called() const { return state_ < State::abandoned; }
  /// The state never goes back.
  void decline_to(State state);

  /// Throws if NCCL cannot make the GIN connections that are asked for.
  Position position(int gin) const;

  /// Throws on an error. `action` completes "cannot ...", here and below.
  void check(ncclResult_t result, const std::string& action) const;

  /// Takes the result of a collective call, and waits until a non-blocking communicator has
  /// finished it and `done` holds. Throws if it fails or is interrupted.
  void finish(
      ncclResult_t result, const std::string& action,
      const std::function<bool()>& done = [] { return true; });

  /// Ends the communicator's kernels, and a wait on its sockets that is looking just now: repeat it
  /// until the collective call has returned.
  void interrupt();

 private:
  ncclComm_t comm_;
  ncclCommProperties_t properties_ = NCCL_COMM_PROPERTIES_INITIALIZER;
  std::atomic<State> state_ = State::usable;
  std::atomic<bool> interrupted_ = false;
};

/// Owns an ncclDevComm, laid out for the headers of a given NCCL version.
class NcclDeviceComm {
 public:
  /// Collective. It ends in a barrier among the hosts.
  NcclDeviceComm(Nccl& nccl, int version, const muster_config_t& config,
                 muster_gin_connections_t gin, int signals, bool multimem);
  ~NcclDeviceComm();
  NcclDeviceComm(const NcclDeviceComm&) = delete;
  NcclDeviceComm& operator=(const NcclDeviceComm&) = delete;

  /// Room for any version's layout.
  using Bytes = std::array<std::byte, 2048>;
  const Bytes& bytes() const { return bytes_; }

  /// The ncclGinType_t that it got, which may not be the first that NCCL tried.
  /// Precondition: it has GIN, and libmuster's layout.
  int backend_type() const {
    return reinterpret_cast<const ncclDevComm*>(bytes_.data())->ginNetDeviceTypes[0];
  }

 private:
  ncclDevComm* get() { return reinterpret_cast<ncclDevComm*>(bytes_.data()); }

  const Nccl& nccl_;
  alignas(ncclDevComm) Bytes bytes_{};
};

}  // namespace muster::host
