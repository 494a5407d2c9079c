/* Muster's barriers for any compiler that reaches LLVM: link libmuster_device.bc into the kernel.
 * With NVRTC or nvcc, link libmuster_device_lto.fatbin by nvJitLink instead.
 * C99. Every function takes and returns integers, and is inlined away. The C++ headers of the same
 * names give each call's contract in full.
 *
 *   const muster_coop_t cta = muster_coop_cta();
 *   const muster_barrier_t barrier = muster_lsa_barrier(MUSTER_TEAM_LSA, block);
 *   muster_session_t session = muster_lsa_open(comm, cta, barrier);
 *   produce();
 *   session = muster_lsa_sync(comm, cta, barrier, session, MUSTER_ORDER_ACQ_REL, timeout_ns);
 *   if (muster_session_status(session) != 0) return;
 *   consume();
 */
#ifndef MUSTER_DEVICE_H
#define MUSTER_DEVICE_H

#include "muster/constants.h"

#ifndef MUSTER_DEVICE_API
#if defined(__CUDACC__)
#define MUSTER_DEVICE_API __device__
#elif defined(__clang__)
#define MUSTER_DEVICE_API __attribute__((convergent))
#else
#define MUSTER_DEVICE_API
#endif
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* muster_comm_info_t::device_handle. */
typedef uint64_t muster_device_comm_t;
/* An ncclWindow_t, such as a symmetric buffer's. */
typedef uint64_t muster_window_t;
/* The threads that act together in a call. All of them make it, with equal arguments. */
typedef uint64_t muster_coop_t;
/* Which barrier: a team and an index. */
typedef uint64_t muster_barrier_t;
/* What a session's last call left. Each call takes the value that the last returned. */
typedef uint64_t muster_session_t;

/* ---- Coops ----------------------------------------------------------------------------------- */

MUSTER_DEVICE_API muster_coop_t muster_coop_thread(void);
MUSTER_DEVICE_API muster_coop_t muster_coop_warp(void);
MUSTER_DEVICE_API muster_coop_t muster_coop_lanes(uint32_t mask);
/* Spans that act at the same time need different ids, from 0 to 14. */
MUSTER_DEVICE_API muster_coop_t muster_coop_warp_span(int32_t first_warp, int32_t warps,
                                                      int32_t id);
/* The block's groups of four warps take the span ids first_id, first_id + 1 and so on. */
MUSTER_DEVICE_API muster_coop_t muster_coop_warp_group(int32_t first_id);
MUSTER_DEVICE_API muster_coop_t muster_coop_cta(void);
/* From sm_90 on. `shared_word` is the generic address of a 32-bit word of shared memory, at the
 * same place in each CTA, which needs no first value. */
MUSTER_DEVICE_API muster_coop_t muster_coop_cluster(uint64_t shared_word);

/* 1 if the coop lies within the block and holds the calling thread. The next three require it. */
MUSTER_DEVICE_API int32_t muster_coop_valid(muster_coop_t coop);
MUSTER_DEVICE_API int32_t muster_coop_rank(muster_coop_t coop);
MUSTER_DEVICE_API int32_t muster_coop_size(muster_coop_t coop);
MUSTER_DEVICE_API void muster_coop_sync(muster_coop_t coop);

/* ---- Ranks and teams ------------------------------------------------------------------------- */

/* This rank's position in a team, or -1 where it is no member. */
MUSTER_DEVICE_API int32_t muster_team_rank(muster_device_comm_t comm, int32_t team);
/* The number of ranks in a team, or 0 where this rank is no member. */
MUSTER_DEVICE_API int32_t muster_team_size(muster_device_comm_t comm, int32_t team);
MUSTER_DEVICE_API int32_t muster_team_world_rank(muster_device_comm_t comm, int32_t team,
                                                 int32_t member);
/* The member must be in this rank's LSA team. */
MUSTER_DEVICE_API int32_t muster_team_lsa_rank(muster_device_comm_t comm, int32_t team,
                                               int32_t member);
/* How many indices each kind of barrier has on each team. */
MUSTER_DEVICE_API int32_t muster_barriers(muster_device_comm_t comm);
/* 0 without GIN. */
MUSTER_DEVICE_API int32_t muster_gin_contexts(muster_device_comm_t comm);
/* Other names for those two. */
MUSTER_DEVICE_API int32_t muster_barrier_count(muster_device_comm_t comm);
MUSTER_DEVICE_API int32_t muster_gin_context_count(muster_device_comm_t comm);

/* ---- Addresses of byte `offset` in a window -------------------------------------------------- */

MUSTER_DEVICE_API uint64_t muster_local_pointer(muster_window_t window, uint64_t offset);
MUSTER_DEVICE_API uint64_t muster_peer_pointer(muster_window_t window, uint64_t offset,
                                               int32_t lsa_rank);
/* For multimem instructions; 0 where the communicator has no multimem. */
MUSTER_DEVICE_API uint64_t muster_multicast_pointer(muster_device_comm_t comm,
                                                    muster_window_t window, uint64_t offset);

/* ---- Results --------------------------------------------------------------------------------- */

/* The status of the call that returned `session`: 0 for ok. An open that fails is a bad argument.
 */
MUSTER_DEVICE_API muster_status_t muster_session_status(muster_session_t session);
/* 1 if the barrier has an arrive whose wait has not yet succeeded. */
MUSTER_DEVICE_API int32_t muster_session_in_round(muster_session_t session);
/* One of MUSTER_STATUS_*. */
MUSTER_DEVICE_API int32_t muster_status_code(muster_status_t status);
/* After a timeout, the world rank that the coop was waiting for. If broken, a rank where a call
 * failed. Otherwise -1. */
MUSTER_DEVICE_API int32_t muster_status_late_rank(muster_status_t status);
/* Where timeouts are final: 0 if no rank had failed when the coop last read shared data. */
MUSTER_DEVICE_API muster_status_t muster_check_peers(muster_device_comm_t comm, muster_coop_t coop);

/* ---- The LSA barrier ------------------------------------------------------------------------- */

MUSTER_DEVICE_API muster_barrier_t muster_lsa_barrier(int32_t team, uint32_t index);
MUSTER_DEVICE_API muster_session_t muster_lsa_open(muster_device_comm_t comm, muster_coop_t coop,
                                                   muster_barrier_t barrier);
MUSTER_DEVICE_API muster_session_t muster_lsa_arrive(muster_device_comm_t comm, muster_coop_t coop,
                                                     muster_barrier_t barrier,
                                                     muster_session_t session, uint32_t order);
MUSTER_DEVICE_API muster_session_t muster_lsa_wait(muster_device_comm_t comm, muster_coop_t coop,
                                                   muster_barrier_t barrier,
                                                   muster_session_t session, uint32_t order,
                                                   uint64_t timeout_ns);
MUSTER_DEVICE_API muster_session_t muster_lsa_sync(muster_device_comm_t comm, muster_coop_t coop,
                                                   muster_barrier_t barrier,
                                                   muster_session_t session, uint32_t order,
                                                   uint64_t timeout_ns);

/* ---- The GIN barrier ------------------------------------------------------------------------- */

MUSTER_DEVICE_API muster_barrier_t muster_gin_barrier(int32_t team, uint32_t index,
                                                      int32_t context);
MUSTER_DEVICE_API muster_session_t muster_gin_open(muster_device_comm_t comm, muster_coop_t coop,
                                                   muster_barrier_t barrier);
MUSTER_DEVICE_API muster_session_t muster_gin_arrive(muster_device_comm_t comm, muster_coop_t coop,
                                                     muster_barrier_t barrier,
                                                     muster_session_t session, uint32_t order,
                                                     uint32_t fence);
MUSTER_DEVICE_API muster_session_t muster_gin_wait(muster_device_comm_t comm, muster_coop_t coop,
                                                   muster_barrier_t barrier,
                                                   muster_session_t session, uint32_t order,
                                                   uint64_t timeout_ns);
MUSTER_DEVICE_API muster_session_t muster_gin_sync(muster_device_comm_t comm, muster_coop_t coop,
                                                   muster_barrier_t barrier,
                                                   muster_session_t session, uint32_t order,
                                                   uint32_t fence, uint64_t timeout_ns);

/* ---- The hierarchical barrier (muster::Barrier) ---------------------------------------------- */

MUSTER_DEVICE_API muster_barrier_t muster_barrier(int32_t hierarchy, uint32_t index,
                                                  int32_t context);
MUSTER_DEVICE_API muster_session_t muster_open(muster_device_comm_t comm, muster_coop_t coop,
                                               muster_barrier_t barrier);
MUSTER_DEVICE_API muster_session_t muster_arrive(muster_device_comm_t comm, muster_coop_t coop,
                                                 muster_barrier_t barrier, muster_session_t session,
                                                 uint32_t order, uint32_t fence);
MUSTER_DEVICE_API muster_session_t muster_wait(muster_device_comm_t comm, muster_coop_t coop,
                                               muster_barrier_t barrier, muster_session_t session,
                                               uint32_t order, uint64_t timeout_ns);
MUSTER_DEVICE_API muster_session_t muster_sync(muster_device_comm_t comm, muster_coop_t coop,
                                               muster_barrier_t barrier, muster_session_t session,
                                               uint32_t order, uint32_t fence, uint64_t timeout_ns);

/* ---- The grid barrier (muster::GridBarrier) -------------------------------------------------- */

MUSTER_DEVICE_API muster_barrier_t muster_grid_barrier(int32_t hierarchy, uint32_t index,
                                                       int32_t context);
MUSTER_DEVICE_API muster_session_t muster_grid_open(muster_device_comm_t comm, muster_coop_t coop,
                                                    muster_barrier_t barrier);
MUSTER_DEVICE_API muster_session_t muster_grid_arrive(muster_device_comm_t comm, muster_coop_t coop,
                                                      muster_barrier_t barrier,
                                                      muster_session_t session, uint32_t order,
                                                      uint32_t fence);
MUSTER_DEVICE_API muster_session_t muster_grid_wait(muster_device_comm_t comm, muster_coop_t coop,
                                                    muster_barrier_t barrier,
                                                    muster_session_t session, uint32_t order,
                                                    uint64_t timeout_ns);
MUSTER_DEVICE_API muster_session_t muster_grid_sync(muster_device_comm_t comm, muster_coop_t coop,
                                                    muster_barrier_t barrier,
                                                    muster_session_t session, uint32_t order,
                                                    uint32_t fence, uint64_t timeout_ns);

/* ---- A helper warp (muster::HelperWarp). Each side's first `session` is 0. ------------------- */

/* Who does what. `cue` is one of MUSTER_CUE_*. */
typedef uint64_t muster_helper_roles_t;

MUSTER_DEVICE_API muster_helper_roles_t muster_helper_roles(int32_t helper, int32_t first_worker,
                                                            int32_t workers, int32_t first_id,
                                                            uint32_t cue);
MUSTER_DEVICE_API muster_helper_roles_t muster_helper_last_warp(uint32_t cue);
MUSTER_DEVICE_API int32_t muster_helper_valid(muster_helper_roles_t roles);
MUSTER_DEVICE_API int32_t muster_helper_is_helper(muster_helper_roles_t roles);
MUSTER_DEVICE_API int32_t muster_helper_is_worker(muster_helper_roles_t roles);
/* For the workers. */
MUSTER_DEVICE_API muster_session_t muster_helper_arrive(muster_device_comm_t comm,
                                                        muster_helper_roles_t roles,
                                                        muster_session_t session);
MUSTER_DEVICE_API muster_session_t muster_helper_wait(muster_device_comm_t comm,
                                                      muster_helper_roles_t roles,
                                                      muster_session_t session);
/* For the helper, on each side of a barrier's sync. `mbarrier` is a generic address. */
MUSTER_DEVICE_API muster_session_t muster_helper_take_cue(muster_device_comm_t comm,
                                                          muster_helper_roles_t roles,
                                                          muster_session_t session);
MUSTER_DEVICE_API muster_session_t muster_helper_take_mbarrier_cue(
    muster_device_comm_t comm, muster_helper_roles_t roles, muster_session_t session,
    uint64_t mbarrier, uint32_t parity, uint64_t timeout_ns);
MUSTER_DEVICE_API muster_session_t muster_helper_reply(muster_device_comm_t comm,
                                                       muster_helper_roles_t roles,
                                                       muster_session_t session,
                                                       muster_status_t status);

/* ---- Tagged rounds: a barrier's calls, with a number that every member must give ------------- */

MUSTER_DEVICE_API muster_session_t muster_lsa_arrive_tagged(muster_device_comm_t comm,
                                                            muster_coop_t coop,
                                                            muster_barrier_t barrier,
                                                            muster_session_t session,
                                                            uint32_t order, uint32_t tag);
MUSTER_DEVICE_API muster_session_t muster_lsa_wait_tagged(muster_device_comm_t comm,
                                                          muster_coop_t coop,
                                                          muster_barrier_t barrier,
                                                          muster_session_t session, uint32_t order,
                                                          uint64_t timeout_ns, uint32_t tag);
MUSTER_DEVICE_API muster_session_t muster_lsa_sync_tagged(muster_device_comm_t comm,
                                                          muster_coop_t coop,
                                                          muster_barrier_t barrier,
                                                          muster_session_t session, uint32_t order,
                                                          uint64_t timeout_ns, uint32_t tag);
MUSTER_DEVICE_API muster_session_t
muster_gin_arrive_tagged(muster_device_comm_t comm, muster_coop_t coop, muster_barrier_t barrier,
                         muster_session_t session, uint32_t order, uint32_t fence, uint32_t tag);
MUSTER_DEVICE_API muster_session_t muster_gin_wait_tagged(muster_device_comm_t comm,
                                                          muster_coop_t coop,
                                                          muster_barrier_t barrier,
                                                          muster_session_t session, uint32_t order,
                                                          uint64_t timeout_ns, uint32_t tag);
MUSTER_DEVICE_API muster_session_t muster_gin_sync_tagged(
    muster_device_comm_t comm, muster_coop_t coop, muster_barrier_t barrier,
    muster_session_t session, uint32_t order, uint32_t fence, uint64_t timeout_ns, uint32_t tag);
MUSTER_DEVICE_API muster_session_t muster_arrive_tagged(muster_device_comm_t comm,
                                                        muster_coop_t coop,
                                                        muster_barrier_t barrier,
                                                        muster_session_t session, uint32_t order,
                                                        uint32_t fence, uint32_t tag);
MUSTER_DEVICE_API muster_session_t muster_wait_tagged(muster_device_comm_t comm, muster_coop_t coop,
                                                      muster_barrier_t barrier,
                                                      muster_session_t session, uint32_t order,
                                                      uint64_t timeout_ns, uint32_t tag);
MUSTER_DEVICE_API muster_session_t muster_sync_tagged(muster_device_comm_t comm, muster_coop_t coop,
                                                      muster_barrier_t barrier,
                                                      muster_session_t session, uint32_t order,
                                                      uint32_t fence, uint64_t timeout_ns,
                                                      uint32_t tag);

/* ---- GIN operations (muster::Gin). Peers are world ranks. ------------------------------------ */

MUSTER_DEVICE_API muster_status_t muster_gin_put(muster_device_comm_t comm, muster_coop_t coop,
                                                 int32_t context, int32_t peer,
                                                 muster_window_t destination,
                                                 uint64_t destination_offset,
                                                 muster_window_t source, uint64_t source_offset,
                                                 uint64_t bytes);
MUSTER_DEVICE_API muster_status_t muster_gin_put_signal(
    muster_device_comm_t comm, muster_coop_t coop, int32_t context, int32_t peer,
    muster_window_t destination, uint64_t destination_offset, muster_window_t source,
    uint64_t source_offset, uint64_t bytes, uint32_t signal, uint64_t value);
MUSTER_DEVICE_API muster_status_t muster_gin_get(muster_device_comm_t comm, muster_coop_t coop,
                                                 int32_t context, int32_t peer,
                                                 muster_window_t destination,
                                                 uint64_t destination_offset,
                                                 muster_window_t source, uint64_t source_offset,
                                                 uint64_t bytes);
MUSTER_DEVICE_API muster_status_t muster_gin_signal(muster_device_comm_t comm, muster_coop_t coop,
                                                    int32_t context, int32_t peer, uint32_t signal,
                                                    uint64_t value);
/* `sender` is the rank that a timeout and the roll call name, or -1. */
MUSTER_DEVICE_API muster_status_t muster_gin_wait_signal(muster_device_comm_t comm,
                                                         muster_coop_t coop, int32_t context,
                                                         uint32_t signal, uint64_t least,
                                                         uint64_t timeout_ns, int32_t sender);
MUSTER_DEVICE_API muster_status_t muster_gin_flush(muster_device_comm_t comm, muster_coop_t coop,
                                                   int32_t context, uint64_t timeout_ns);

/* ---- The caller's own flags. `flag` is the address of a 32-bit word of global memory. -------- */

MUSTER_DEVICE_API muster_status_t muster_comm_raise_flag(muster_device_comm_t comm,
                                                         muster_coop_t coop, uint64_t flag,
                                                         uint32_t value);
/* The same, where no host need hear of a refusal. */
MUSTER_DEVICE_API muster_status_t muster_raise_flag(muster_coop_t coop, uint64_t flag,
                                                    uint32_t value);
/* `sender` is the rank that a timeout and the roll call name, or -1. `label` is the index that the
 * roll call gives the wait. */
MUSTER_DEVICE_API muster_status_t muster_wait_flag(muster_device_comm_t comm, muster_coop_t coop,
                                                   uint64_t flag, uint32_t least,
                                                   uint64_t timeout_ns, int32_t sender,
                                                   uint32_t label);

/* ---- Mailboxes (muster::Mailbox). Each thread calls for itself, with its own `index`. -------- */

/* `count` mailboxes take this many zeroed bytes of a window, from an `offset` aligned to 16. */
#define MUSTER_MAILBOX_BYTES(count, lsa_size) ((32 * (uint64_t)(lsa_size) + 4) * (count))

MUSTER_DEVICE_API muster_status_t muster_mailbox_send(muster_device_comm_t comm,
                                                      muster_window_t window, uint64_t offset,
                                                      uint32_t count, uint32_t index,
                                                      uint64_t value);
/* `values` is the address of a uint64_t for each rank of the LSA team. */
MUSTER_DEVICE_API muster_status_t muster_mailbox_receive(muster_device_comm_t comm,
                                                         muster_window_t window, uint64_t offset,
                                                         uint32_t count, uint32_t index,
                                                         uint64_t values, uint64_t timeout_ns,
                                                         uint32_t label);

/* ---- Packets (muster::PacketMailbox): mailboxes for `bytes` bytes, a multiple of 4 ------------
 */

enum { MUSTER_MAX_PACKET_BYTES = 48 };

/* As MUSTER_MAILBOX_BYTES. */
#define MUSTER_PACKETS_BYTES(count, lsa_size, bytes)             \
  (32 * (uint64_t)(lsa_size) *                                   \
       ((uint64_t)(count) * (((bytes) + 4) / 12) +               \
        ((bytes) % 12 == 4 ? ((uint64_t)(count) + 1) / 2 : 0)) + \
   4 * (uint64_t)(count))

/* Sends each rank the value at the address `values + lsa_rank * stride`: with 0, the same one. */
MUSTER_DEVICE_API muster_status_t muster_packet_send(muster_device_comm_t comm,
                                                     muster_window_t window, uint64_t offset,
                                                     uint32_t count, uint32_t index, uint32_t bytes,
                                                     uint64_t values, uint32_t stride);
/* `values` is the address of `bytes` bytes for each rank of the LSA team. */
MUSTER_DEVICE_API muster_status_t muster_packet_receive(muster_device_comm_t comm,
                                                        muster_window_t window, uint64_t offset,
                                                        uint32_t count, uint32_t index,
                                                        uint32_t bytes, uint64_t values,
                                                        uint64_t timeout_ns, uint32_t label);

/* ---- Tile flags (muster::TileFlags) ---------------------------------------------------------- */

/* `count` flags take this many zeroed bytes of a window, from an `offset` aligned to 16. */
#define MUSTER_FLAG_SET_BYTES(count) (2176 + 16 * (uint64_t)(count))

/* How many flags lie at that offset, and their label. */
typedef uint64_t muster_flag_set_t;
/* What opening found. It lasts for the launch. */
typedef uint64_t muster_tile_flags_t;

MUSTER_DEVICE_API muster_flag_set_t muster_flag_set(uint32_t count, uint32_t label);
/* `role` is one of MUSTER_FLAG_ROLE_*. */
MUSTER_DEVICE_API muster_tile_flags_t muster_tile_flags_open(muster_device_comm_t comm,
                                                             muster_coop_t coop,
                                                             muster_window_t window,
                                                             uint64_t offset, muster_flag_set_t set,
                                                             uint32_t role);
MUSTER_DEVICE_API int32_t muster_tile_flags_valid(muster_tile_flags_t flags);
MUSTER_DEVICE_API uint64_t muster_tile_flags_epoch(muster_tile_flags_t flags);
/* `peer` is an LSA rank, or MUSTER_EVERY_PEER. */
MUSTER_DEVICE_API muster_status_t muster_tile_flags_set(muster_device_comm_t comm,
                                                        muster_coop_t coop, muster_window_t window,
                                                        uint64_t offset, muster_flag_set_t set,
                                                        muster_tile_flags_t flags, int32_t peer,
                                                        uint32_t flag);
MUSTER_DEVICE_API muster_status_t muster_tile_flags_add(muster_device_comm_t comm,
                                                        muster_coop_t coop, muster_window_t window,
                                                        uint64_t offset, muster_flag_set_t set,
                                                        muster_tile_flags_t flags, int32_t peer,
                                                        uint32_t flag, uint32_t amount);
MUSTER_DEVICE_API muster_status_t muster_tile_flags_wait(
    muster_device_comm_t comm, muster_coop_t coop, muster_window_t window, uint64_t offset,
    muster_flag_set_t set, muster_tile_flags_t flags, uint32_t first, uint32_t count,
    uint64_t timeout_ns, uint32_t least, int32_t sender, uint32_t per_sender);

/* ---- Programmatic dependent launch ----------------------------------------------------------- */

/* 1 from sm_90 on, and a constant once linked. Before that the other two do nothing. */
MUSTER_DEVICE_API int32_t muster_dependent_launch_enabled(void);
MUSTER_DEVICE_API void muster_launch_dependents(void);
MUSTER_DEVICE_API void muster_wait_for_dependencies(void);

#ifdef __cplusplus
}
#endif

#endif
