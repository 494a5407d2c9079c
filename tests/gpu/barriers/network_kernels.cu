#include "kernels.hpp"
#include "muster/muster.cuh"
#include "run_script.cuh"

namespace muster::test {
namespace {

template <Kind kind>
struct OnMuster {
  static constexpr bool uses_gin = true;

  __device__ static auto open(AnyCoop coop, const Script& script, std::uint32_t index) {
    if constexpr (kind == Kind::gin) {
      return GinBarrier(coop, script.comm, index, Team{script.team}, script.context);
    } else {
      return Barrier(coop, script.comm, index, Hierarchy{script.team}, script.context);
    }
  }
  __device__ static Status put(AnyCoop coop, const Script& script, int context, int peer,
                               Symmetric<char> to, Symmetric<char> from, std::size_t bytes) {
    return Gin(coop, script.comm, GinContext{context}).put(peer, to, from, bytes);
  }
  __device__ static Status get(AnyCoop coop, const Script& script, int context, int peer,
                               Symmetric<char> to, Symmetric<char> from, std::size_t bytes) {
    return Gin(coop, script.comm, GinContext{context}).get(peer, to, from, bytes);
  }
};

/// NCCL's own puts and gets, on the user's communicator.
struct NcclTransfers {
  static constexpr bool uses_gin = true;

  __device__ static Status put(AnyCoop coop, const Script& script, int context, int peer,
                               Symmetric<char> to, Symmetric<char> from, std::size_t bytes) {
    ncclGin(script.users_comm, context)
        .put(ncclTeamWorld(script.users_comm), peer, to.window(), to.byte_offset(), from.window(),
             from.byte_offset(), bytes, ncclGin_None{}, ncclGin_None{}, NcclCoop{coop});
    return {};
  }
  __device__ static Status get(AnyCoop coop, const Script& script, int context, int peer,
                               Symmetric<char> to, Symmetric<char> from, std::size_t bytes) {
    ncclGin(script.users_comm, context)
        .get(ncclTeamWorld(script.users_comm), peer, from.window(), from.byte_offset(), to.window(),
             to.byte_offset(), bytes, NcclCoop{coop});
    return {};
  }

  struct NcclCoop : AnyCoop {
    __device__ int thread_rank() const { return rank(); }
  };
};

template <Kind kind>
struct OnNcclHandles : NcclTransfers {
  __device__ static auto open(AnyCoop coop, const Script& script, std::uint32_t index) {
    const ncclDevComm& comm = script.users_comm;
    if constexpr (kind == Kind::gin) {
      return GinBarrier(coop, comm, ncclTeamWorld(comm), comm.worldGinBarrier, index,
                        script.context);
    } else {
      return Barrier(coop, comm, index, script.context);
    }
  }
};

/// On all contexts. NCCL has no split arrive and wait.
struct NcclSession : NcclTransfers {
  const ncclDevComm& comm;
  std::uint32_t index;

  __device__ static NcclSession open(AnyCoop /*coop*/, const Script& script, std::uint32_t index) {
    return {{}, script.users_comm, index};
  }
  __device__ static Status arrive(Order /*order*/, Fence /*fence*/) {
    return StatusCode::bad_argument;
  }
  __device__ static Status wait(Order /*order*/, Timeout /*timeout*/) {
    return StatusCode::bad_argument;
  }
  __device__ Status sync(Order /*order*/, Fence fence, Timeout /*timeout*/) const {
    ncclGinBarrier(ncclCoopCta{}, ncclGinAllContexts(comm), ncclTeamTagWorld{}, index,
                   cuda::memory_order_acq_rel, static_cast<ncclGinFenceLevel>(fence));
    return {};
  }
};

template <class Api>
__global__ void __launch_bounds__(256) play(const __grid_constant__ Script script) {
  run_script<Api>(script, chosen_coop(script));
}

__global__ void preset_signals(const __grid_constant__ Script script, std::uint32_t epoch) {
  if (script.comm.gin_contexts() == 0) return;
  const ncclDevComm& comm = script.comm.nccl();
  const ncclGin gin(comm, 0);
  for (ncclGinSignal_t signal = 0; signal < static_cast<ncclGinSignal_t>(comm.ginSignalCount);
       ++signal) {
    gin.signal(ncclTeamWorld(comm), comm.rank, ncclGin_StrongSignalAdd{signal, epoch});
    *gin.getSignalShadowPtr(signal) = epoch;
  }
  const detail::Deadline<detail::Gpu> deadline(script.timeout);
  while (gin.readSignal(comm.ginSignalCount - 1) != epoch && !deadline.passed()) {
  }
}

}  // namespace

const void* preset_gin_kernel() { return reinterpret_cast<const void*>(preset_signals); }

const void* network_kernel(Subject subject) {
  const bool gin = subject.kind == Kind::gin;
  void (*kernel)(Script) = gin ? play<OnMuster<Kind::gin>> : play<OnMuster<Kind::hierarchical>>;
  if (subject.interface == Interface::nccl_handles) {
    kernel = gin ? play<OnNcclHandles<Kind::gin>> : play<OnNcclHandles<Kind::hierarchical>>;
  }
  if (subject.interface == Interface::nccl_session) kernel = play<NcclSession>;
  return reinterpret_cast<const void*>(kernel);
}

}  // namespace muster::test
