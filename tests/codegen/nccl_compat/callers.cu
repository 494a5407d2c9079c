// Kernels that know only NCCL's wrapper. They are linked and read, never run.
#define __clang_llvm_bitcode_lib__
#include <nccl_device_wrapper.h>

#define INLINE __device__ __forceinline__

namespace {

constexpr auto acq_rel = cuda::memory_order_acq_rel;

template <class T>
struct Storage {
  alignas(T) char bytes[sizeof(T)];

  INLINE T* get() { return reinterpret_cast<T*>(bytes); }
};

#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 31, 0)
INLINE const ncclGin_C* argument(const ncclGin_C* net) { return net; }
#else
INLINE const ncclGin_C& argument(const ncclGin_C* net) { return *net; }
#endif

INLINE void lsa_rounds(const ncclCoopAny& coop, const ncclDevComm& comm, int rounds) {
  Storage<ncclLsaBarrierSession_C> session;
  ncclLsaBarrierSessionInit(session.get(), coop, comm, {comm.lsaSize, comm.lsaRank, 1},
                            comm.lsaBarrier, blockIdx.x);
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) {
    ncclLsaBarrierSessionSync(session.get(), coop, acq_rel);
    ncclLsaBarrierSessionArrive(session.get(), coop, cuda::memory_order_release);
    ncclCoopSync(&coop);
    ncclLsaBarrierSessionWait(session.get(), coop, cuda::memory_order_acquire);
  }
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 32, 0)
  ncclLsaBarrierSessionDestroy(session.get());
#endif
}

template <cuda::memory_order order>
INLINE void lsa_sync(const ncclCoopAny& coop, const ncclDevComm& comm) {
  Storage<ncclLsaBarrierSession_C> session;
  ncclLsaBarrierSessionInit(session.get(), coop, comm, {comm.lsaSize, comm.lsaRank, 1},
                            comm.lsaBarrier, 0);
  ncclLsaBarrierSessionSync(session.get(), coop, order);
}

}  // namespace

extern "C" __global__ void lsa_cta(const ncclDevComm* comm, int rounds) {
  ncclCoopAny coop;
  ncclCoopAnyInitCta(&coop);
  lsa_rounds(coop, *comm, rounds);
}

extern "C" __global__ void lsa_chosen_coop(const ncclDevComm* comm, int rounds, int kind) {
  ncclCoopAny coop;
  if (kind == 0) {
    ncclCoopAnyInitThread(&coop);
  } else if (kind == 1) {
    ncclCoopAnyInitWarp(&coop);
  } else if (kind == 2) {
    ncclCoopAnyInitLanes(&coop, 0xFF);
  } else {
    ncclCoopAnyInitWarpSpan(&coop, 0, kind, 0);
  }
  lsa_rounds(coop, *comm, rounds);
}

extern "C" __global__ void lsa_nccl_cta(const ncclDevComm* comm) {
  lsa_sync<acq_rel>(ncclCoopCta{}, *comm);
}

extern "C" __global__ void lsa_relaxed(const ncclDevComm* comm) {
  ncclCoopAny coop;
  ncclCoopAnyInitWarp(&coop);
  lsa_sync<cuda::memory_order_relaxed>(coop, *comm);
}

/// No hardware barrier has this span's id.
extern "C" __global__ void lsa_impossible_coop(const ncclDevComm* comm) {
  ncclCoopAny coop;
  ncclCoopAnyInitWarpSpan(&coop, 0, 1, 15);
  lsa_sync<acq_rel>(coop, *comm);
}

extern "C" __global__ void queries(const ncclCoopAny* coop, ncclWindow_t window, ncclTeam team) {
  auto* out = static_cast<size_t*>(ncclGetPeerPointerTeam(window, 0, team, 0));
  out[0] = ncclCoopThreadRank(coop) + ncclCoopSize(coop) + ncclCoopNumThreads(coop);
  out[1] =
      ncclLsaBarrierSession_C_size() + ncclGinBarrierSession_C_size() + ncclBarrierSession_C_size();
}

extern "C" __global__ void gin(const ncclGin_C* net, ncclTeam team, bool all_contexts) {
  ncclCoopAny coop;
  ncclCoopAnyInitCta(&coop);
  Storage<ncclGinBarrierSession_C> session;
  const ncclGinBarrierHandle handle = net->comm.worldGinBarrier;
  if (all_contexts) {
    ncclGinBarrierSessionInitAllContexts(session.get(), coop, net->comm, team, handle, 0);
  } else {
    ncclGinBarrierSessionInit(session.get(), coop, argument(net), team, handle, 0);
  }
  ncclGinBarrierSessionSync(session.get(), coop, acq_rel);
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 32, 0)
  ncclGinBarrierSessionDestroy(session.get());
#endif
}

extern "C" __global__ void hierarchical(const ncclGin_C* net, ncclTeam inner, ncclTeam outer) {
  ncclCoopAny coop;
  ncclCoopAnyInitCta(&coop);
  Storage<ncclBarrierSession_C> session;
  ncclBarrierSessionInit(session.get(), coop, inner, outer, argument(net),
                         net->comm.hybridLsaBarrier, net->comm.hybridRailGinBarrier, 0, true,
                         net->comm.lsaMultimem);
  ncclBarrierSessionSync(session.get(), coop, acq_rel, ncclGinFenceLevel::Put);
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 32, 0)
  ncclBarrierSessionDestroy(session.get());
#endif
}
