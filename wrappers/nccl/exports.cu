// The functions of nccl_device_wrapper.h that Muster replaces. Parameters keep NCCL's names.
// ir_exports.cu has the ncclIr family. Beyond what docs/migrating.md says:
// - libmuster_nccl_compat.bc holds these functions alone, for LLVM 19 and later. To merge it:
//     llvm-link libnccl_device.bc --override=libmuster_nccl_compat.bc -o libmuster_nccl_device.bc
// - From NCCL 2.32.6 on, the wrapper is called as in 2.32.3, but NCCL has dropped its other
//   functions, such as ncclGinPut.
// - ncclIrCoopInit* stay NCCL's, whose signal waits and TMA copies know a coop by a private table.
// - A coop that Muster does not recognise is used through its table: its first thread acts for all.
// - A session's bytes are Muster's own. Each thread calls Init, on storage of its own.
// - Sync after Arrive only waits, and Wait without Arrive arrives first. seq_cst counts as acq_rel.
// - Where signals are weak, a Put fence flushes first, which is as strong as the backend's flush.
// - After an abort, calls only sync the coop. If the flag is then cleared, the next wait traps.
#include "opening.cuh"

using namespace muster;
using namespace muster::compat;

namespace {

#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 31, 0)
using NetArgument = const ncclGin_C*;
MUSTER_DEVICE const ncclGin_C& gin_of(const ncclGin_C* net) { return *net; }
#else
using NetArgument = ncclGin_C;
MUSTER_DEVICE const ncclGin_C& gin_of(const ncclGin_C& net) { return net; }
#endif

MUSTER_DEVICE Order order_of(cuda::memory_order order) {
  if (order == cuda::memory_order_relaxed) return Order::relaxed;
  if (order == cuda::memory_order_release) return Order::release;
  if (order == cuda::memory_order_acquire || order == cuda::memory_order_consume) {
    return Order::acquire;
  }
  return Order::acq_rel;
}

MUSTER_DEVICE Fence fence_of(ncclGinFenceLevel fence) {
  return ((fence & ncclGinFenceLevel::Put) != 0 ? Fence::put : Fence::none) |
         ((fence & ncclGinFenceLevel::Get) != 0 ? Fence::get : Fence::none);
}

}  // namespace

MUSTER_EXPORT void* ncclGetPeerPointerTeam(ncclWindow_t w, size_t offset, ncclTeam tm, int peer) {
  return ncclGetPeerPointer(w, offset, tm, peer);
}

// Coops

MUSTER_EXPORT void ncclCoopAnyInitThread(ncclCoopAny* coop) { construct(coop, Thread{}); }

MUSTER_EXPORT void ncclCoopAnyInitWarp(ncclCoopAny* coop) { construct(coop, Warp{}); }

MUSTER_EXPORT void ncclCoopAnyInitLanes(ncclCoopAny* coop, uint32_t lane_mask) {
  construct(coop, existing_lanes(lane_mask));
}

MUSTER_EXPORT void ncclCoopAnyInitWarpSpan(ncclCoopAny* coop, int warp0, int nWarps, int id) {
  construct(coop, WarpSpan{warp0, nWarps, id});
}

MUSTER_EXPORT void ncclCoopAnyInitCta(ncclCoopAny* coop) { construct(coop, Cta{}); }

MUSTER_EXPORT int ncclCoopThreadRank(const ncclCoopAny* coop) { return rank_in(*coop); }

MUSTER_EXPORT int ncclCoopSize(const ncclCoopAny* coop) { return size_of(*coop); }

MUSTER_EXPORT int ncclCoopNumThreads(const ncclCoopAny* coop) { return size_of(*coop); }

MUSTER_EXPORT void ncclCoopSync(const ncclCoopAny* coop) { synchronise(*coop); }

// The LSA barrier

MUSTER_EXPORT size_t ncclLsaBarrierSession_C_size() { return sizeof(ncclLsaBarrierSession_C); }

MUSTER_EXPORT void ncclLsaBarrierSessionInit(ncclLsaBarrierSession_C* session, ncclCoopAny coop,
                                             const ncclDevComm& comm, ncclTeam team,
                                             ncclLsaBarrierHandle handle, uint32_t index,
                                             bool multimem, ncclMultimemHandle mmHandle) {
  LsaSession::open(session, coop,
                   describe_lsa(comm, team, handle, index, multimem_if(multimem, mmHandle)));
}

MUSTER_EXPORT void ncclLsaBarrierSessionArrive(ncclLsaBarrierSession_C* session,
                                               ncclCoopAny /*coop*/, cuda::memory_order order) {
  LsaSession::in(session).arrive(order_of(order));
}

MUSTER_EXPORT void ncclLsaBarrierSessionWait(ncclLsaBarrierSession_C* session, ncclCoopAny /*coop*/,
                                             cuda::memory_order order) {
  LsaSession::in(session).wait(order_of(order));
}

MUSTER_EXPORT void ncclLsaBarrierSessionSync(ncclLsaBarrierSession_C* session, ncclCoopAny /*coop*/,
                                             cuda::memory_order order) {
  LsaSession::in(session).sync(order_of(order));
}

// The GIN barrier

MUSTER_EXPORT size_t ncclGinBarrierSession_C_size() { return sizeof(ncclGinBarrierSession_C); }

MUSTER_EXPORT void ncclGinBarrierSessionInit(ncclGinBarrierSession_C* session, ncclCoopAny coop,
                                             NetArgument net, ncclTeam team,
                                             ncclGinBarrierHandle handle, uint32_t index) {
  const ncclGin_C& gin = gin_of(net);
  GinSession::open(session, coop, {&gin.comm, team, handle, index, context_of(gin)});
}

MUSTER_EXPORT void ncclGinBarrierSessionInitAllContexts(ncclGinBarrierSession_C* session,
                                                        ncclCoopAny coop, const ncclDevComm& comm,
                                                        ncclTeam team, ncclGinBarrierHandle handle,
                                                        uint32_t index) {
  GinSession::open(session, coop, {&comm, team, handle, index, GinContext::all});
}

MUSTER_EXPORT void ncclGinBarrierSessionSync(ncclGinBarrierSession_C* session, ncclCoopAny /*coop*/,
                                             cuda::memory_order order, ncclGinFenceLevel fence) {
  GinSession::in(session).sync(order_of(order), fence_of(fence));
}

// The hierarchical barrier

MUSTER_EXPORT size_t ncclBarrierSession_C_size() { return sizeof(ncclBarrierSession_C); }

MUSTER_EXPORT void ncclBarrierSessionInit(ncclBarrierSession_C* session, ncclCoopAny coop,
                                          ncclTeam innerTeam, ncclTeam outerTeam, NetArgument net,
                                          ncclLsaBarrierHandle innerBarHandle,
                                          ncclGinBarrierHandle outerBarHandle, uint32_t index,
                                          bool multimem, ncclMultimemHandle innerMmHandle) {
  HierarchicalSession::open(
      session, coop,
      describe_hierarchy(gin_of(net), innerTeam, outerTeam, innerBarHandle, outerBarHandle, index,
                         multimem_if(multimem, innerMmHandle)));
}

MUSTER_EXPORT void ncclBarrierSessionSync(ncclBarrierSession_C* session, ncclCoopAny /*coop*/,
                                          cuda::memory_order order, ncclGinFenceLevel fence) {
  HierarchicalSession::in(session).sync(order_of(order), fence_of(fence));
}

// Destructors

MUSTER_EXPORT void ncclLsaBarrierSessionDestroy(ncclLsaBarrierSession_C* session) {
  LsaSession::in(session).close();
}

MUSTER_EXPORT void ncclGinBarrierSessionDestroy(ncclGinBarrierSession_C* /*session*/) {}

MUSTER_EXPORT void ncclBarrierSessionDestroy(ncclBarrierSession_C* session) {
  HierarchicalSession::in(session).close();
}

// Without these, which NCCL's bitcode has dropped, no caller could open a barrier on one context.

#if NCCL_VERSION_CODE > NCCL_VERSION(2, 32, 3)
MUSTER_EXPORT void ncclGin_C_initWithResourceSharingMode(
    ncclGin_C* net, unsigned backendMask, const ncclDevComm& comm, int contextIndex,
    ncclGinResourceSharingMode resourceSharingMode) {
  ::new (net) ncclGin_C{ncclGin(comm, contextIndex, resourceSharingMode), backendMask};
}

MUSTER_EXPORT void ncclGin_C_init(ncclGin_C* net, unsigned backendMask, const ncclDevComm& comm,
                                  int contextIndex) {
  ncclGin_C_initWithResourceSharingMode(net, backendMask, comm, contextIndex,
                                        NCCL_GIN_RESOURCE_SHARING_GPU);
}
#endif
