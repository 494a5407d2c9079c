/* The host API of libmuster.so. C99. muster.hpp wraps it for C++.
 *
 * "Collective" means that every rank of the communicator calls it, in the same order, outside any
 * NCCL group. If the ranks disagree, or one cannot get a buffer's memory, all of them get an error.
 * A null communicator or result pointer is refused on that rank alone. A call that waits for a rank
 * for `stall_seconds` prints a line, and muster_monitor_abort ends it. It works during stream
 * capture, and is not captured. No other thread may use NCCL's communicator meanwhile. No call
 * changes the calling thread's device, or makes a context on a GPU that the rank does not use.
 *
 * A struct that starts with `struct_size` may grow in later releases: start from its initializer.
 * A program built before it grew keeps working, with the defaults for the fields that it lacks.
 */
#ifndef MUSTER_MUSTER_H
#define MUSTER_MUSTER_H

#include <nccl.h>
#include <stddef.h>
#include <stdint.h>

#include "muster/constants.h"

#ifdef __cplusplus
extern "C" {
#endif

#define MUSTER_API __attribute__((visibility("default")))

/* Changes when muster::DeviceComm does. Kernels built with other headers are refused. */
#define MUSTER_DEVICE_LAYOUT 1

/* ---- Errors ---------------------------------------------------------------------------------- */

typedef enum {
  MUSTER_SUCCESS = 0,
  MUSTER_ERROR_INVALID_ARGUMENT = 1,
  MUSTER_ERROR_MISMATCH = 2,    /* the ranks asked for different things */
  MUSTER_ERROR_UNSUPPORTED = 3, /* the communicator lacks what was asked for */
  MUSTER_ERROR_VERSION = 4,
  MUSTER_ERROR_CUDA = 5,
  MUSTER_ERROR_NCCL = 6,
  MUSTER_ERROR_SYSTEM = 7,
  MUSTER_ERROR_PEER = 8,   /* another rank failed in a collective call */
  MUSTER_ERROR_ABORTED = 9 /* abort ended a collective call: call ncclCommAbort */
} muster_result_t;

/* The cause and remedy of the calling thread's last error. Valid until its next one. */
MUSTER_API const char* muster_last_error(void);

/* The library's version, such as "0.1.0". */
MUSTER_API const char* muster_version(void);

/* The NCCL_VERSION_CODE that the library and the bitcode were built with. */
MUSTER_API int muster_built_with_nccl(void);

/* One of MUSTER_STATUS_*, and the late rank or -1. */
MUSTER_API int muster_decode_status(muster_status_t status, int* late_rank);

/* ---- The transport --------------------------------------------------------------------------- */

/* Makes NCCL load Muster's transport plugin, as NCCL_RMA_PLUGIN=muster does, so that GIN runs with
 * no RDMA. Call it before the process makes its first NCCL communicator or starts other threads. */
MUSTER_API muster_result_t muster_enable_transport(void);

/* ---- Abort, roll call and status ------------------------------------------------------------- */

/* Host memory that waiting kernels look at. Every communicator has one. Its calls make no CUDA
 * call, so they work while kernels spin, and any thread may make them. */
typedef struct muster_monitor muster_monitor_t;

typedef enum {
  MUSTER_WAIT_LSA = 0,
  MUSTER_WAIT_GIN = 1,
  MUSTER_WAIT_HIERARCHICAL = 2,
  MUSTER_WAIT_STREAM = 3,
  MUSTER_WAIT_SIGNAL = 4,   /* `team` is the GIN context and `index` the signal */
  MUSTER_WAIT_FLAG = 5,     /* a wait for the caller's own flags */
  MUSTER_WAIT_TRANSFER = 6, /* a put, get, signal or flush; `team` is the GIN context */
  MUSTER_WAIT_GRID = 7,     /* a GridBarrier; a rank that lacks CTAs of its own names itself */
  MUSTER_WAIT_HOST = 15     /* a collective call of this header, which cannot tell who is late */
} muster_wait_kind_t;

/* "`rank` has waited `seconds` for `late_rank`." Plain data, to be gathered across ranks. */
typedef struct muster_stall_t {
  int32_t rank;
  int32_t late_rank; /* -1 where the wait does not know its sender */
  int32_t kind;      /* a muster_wait_kind_t */
  int32_t team;      /* the team or hierarchy; -1 on NCCL's handles */
  uint32_t index;    /* reserved barriers are numbered apart: see muster_monitor_barrier_name */
  uint32_t epoch;    /* the count that the wait expects */
  double seconds;
} muster_stall_t;

/* Makes a monitor for kernels that use their own ncclDevComm. A wait counts as a stall after
 * `stall_seconds`; with `print_stalls`, stalls, refusals and unequal tags print a line to stderr.
 */
MUSTER_API muster_result_t muster_monitor_create(int rank, double stall_seconds, int print_stalls,
                                                 muster_monitor_t** monitor);

/* Waits for its device as muster_comm_detach does. Null is allowed. A communicator's own monitor is
 * refused. */
MUSTER_API muster_result_t muster_monitor_destroy(muster_monitor_t* monitor);

/* The value to store in ncclDevComm::abortFlag, so that sessions on it use this monitor. */
MUSTER_API muster_result_t muster_monitor_flag(muster_monitor_t* monitor, uint32_t** abort_flag);

/* Ends this rank's waits, now and until a reset, with MUSTER_STATUS_ABORTED. A collective call that
 * does not finish within half a second then fails with MUSTER_ERROR_ABORTED. */
MUSTER_API muster_result_t muster_monitor_abort(muster_monitor_t* monitor);

/* Lists whom this rank's stalled waits lack right now. Stores up to `capacity` entries, and sets
 * `count` to how many there are. Waits share 4,096 places by turns, so with thousands of them one
 * call may miss some. */
MUSTER_API muster_result_t muster_monitor_roll_call(muster_monitor_t* monitor,
                                                    muster_stall_t* stalls, size_t capacity,
                                                    size_t* count);

/* Follows "waits for" through roll calls gathered from several ranks, to the ranks that are late
 * for a barrier and not themselves waiting in it. Stores up to `capacity` of them, in order, and
 * sets `count` to how many there are. */
MUSTER_API muster_result_t muster_find_absent(const muster_stall_t* stalls, size_t stall_count,
                                              int* ranks, size_t capacity, size_t* count);

/* Translates a stall's index, which is equal on all ranks: to the name that it was reserved under,
 * which lasts as long as the monitor, and the index that the kernel used. Any other has the name
 * "".
 */
MUSTER_API muster_result_t muster_monitor_barrier_name(muster_monitor_t* monitor,
                                                       uint32_t stall_index, const char** name,
                                                       uint32_t* index);

/* Why a call in a kernel returned MUSTER_STATUS_BAD_ARGUMENT. */
typedef enum {
  MUSTER_REFUSAL_NONE = 0,
  MUSTER_REFUSAL_COOP = 1,
  MUSTER_REFUSAL_PARTIAL_COOP = 2, /* some of its threads have exited */
  MUSTER_REFUSAL_BARRIER = 3,      /* its index, team or context */
  MUSTER_REFUSAL_ORDER = 4,
  MUSTER_REFUSAL_FENCE = 5,
  MUSTER_REFUSAL_ROUND_OPEN = 6,
  MUSTER_REFUSAL_NO_ROUND = 7,
  MUSTER_REFUSAL_TAG = 8,
  MUSTER_REFUSAL_SENDER = 9,
  MUSTER_REFUSAL_LABEL = 10,
  MUSTER_REFUSAL_ADDRESS = 11,
  MUSTER_REFUSAL_MAILBOX = 12,
  MUSTER_REFUSAL_CONTEXT = 13,
  MUSTER_REFUSAL_PEER = 14,
  MUSTER_REFUSAL_SIGNAL = 15,
  MUSTER_REFUSAL_BOUNDS = 16,
  MUSTER_REFUSAL_CLOSED_COMM = 17,
  MUSTER_REFUSAL_CLOSED_BUFFER = 18,
  MUSTER_REFUSAL_SKIPPED = 19, /* a stream barrier's retry, after others were refused */
  MUSTER_REFUSAL_GRID = 20,    /* it has too many CTAs */
  MUSTER_REFUSAL_ROLE = 21,
  MUSTER_REFUSAL_EPOCH = 22, /* the CTAs of a launch did not each open the tile flags once */
  MUSTER_REFUSAL_FLAG = 23,
  MUSTER_REFUSAL_COUNT = 24,
  MUSTER_REFUSAL_LSA_PEER = 25,
  MUSTER_REFUSAL_HELPER = 26
} muster_refusal_t;

/* A failed call in one of this rank's kernels, or none. The two texts are never null, and are valid
 * until the calling thread asks for another report. */
typedef struct muster_status_report_t {
  size_t struct_size;
  muster_status_t status; /* as the kernel got it; 0 if no call has failed */
  int32_t code;           /* its MUSTER_STATUS_* */
  int32_t cause;          /* a muster_refusal_t */
  int32_t kind;           /* a muster_wait_kind_t */
  int32_t team;           /* as in muster_stall_t */
  uint32_t index;         /* as the kernel gave it */
  int32_t rank;
  int32_t late_rank;   /* waited for; if broken, one where a call failed; or -1 */
  uint32_t tag;        /* in a mismatch, this rank's */
  uint32_t other_tag;  /* and another member's */
  const char* name;    /* what the barrier was reserved under, or "" */
  const char* message; /* the cause and the remedy, on one line */
} muster_status_report_t;

#define MUSTER_STATUS_REPORT_INITIALIZER \
  {sizeof(muster_status_report_t), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, NULL, NULL}

/* Gives the first failure of the calls that have run, whether or not the kernel looked at its
 * status. It stays until it is cleared or the communicator is reset. It does not wait. */
MUSTER_API muster_result_t muster_monitor_status(muster_monitor_t* monitor,
                                                 muster_status_report_t* report);

/* The same, and forgets that failure. A refusal that came after a failed wait is then the first. */
MUSTER_API muster_result_t muster_monitor_clear_status(muster_monitor_t* monitor,
                                                       muster_status_report_t* report);

/* ---- Communicators --------------------------------------------------------------------------- */

typedef struct muster_comm muster_comm_t;

typedef enum {
  MUSTER_GIN_AUTOMATIC = 0, /* none with one LSA team; otherwise the best that NCCL offers */
  MUSTER_GIN_AUTO = MUSTER_GIN_AUTOMATIC,
  MUSTER_GIN_NONE = 1,
  MUSTER_GIN_RAIL = 2,
  MUSTER_GIN_FULL = 3
} muster_gin_connections_t;

enum { MUSTER_TEAM_REPEATED = -1 };

/* The world ranks first, first + stride, ..., `size` of them. With first = MUSTER_TEAM_REPEATED,
 * each whole block of size * stride ranks splits into `stride` such teams, and a rank sees its own.
 */
typedef struct muster_team_shape_t {
  int32_t size;
  int32_t stride;
  int32_t first;
} muster_team_shape_t;

/* Two team numbers. The inner team lies within an LSA team; the two share only the calling rank. */
typedef struct muster_hierarchy_shape_t {
  int32_t inner;
  int32_t outer;
} muster_hierarchy_shape_t;

/* Equal on all ranks, except for the two stall settings. */
typedef struct muster_config_t {
  size_t struct_size;
  int32_t device_layout;   /* of the caller's Muster headers */
  int32_t nccl_version;    /* of the caller's NCCL headers, which lay out its ncclDevComm */
  int32_t barriers;        /* indices for each kind of barrier on each team */
  int32_t stream_barriers; /* indices for stream barriers */
  int32_t multimem;        /* use multicast on the LSA team, where NCCL has it */
  int32_t gin;             /* a muster_gin_connections_t */
  int32_t gin_contexts;
  int32_t gin_signals;        /* for the caller's own use, numbered from 0 */
  int32_t gin_fan_out;        /* larger teams take O(log N) signals where there is no Put fence */
  int32_t gin_strong_signals; /* 0 admits EFA GDA; elsewhere it forbids Put fences and signals */
  int32_t print_stalls;       /* and refusals, unequal tags and final failures */
  double stall_seconds;
  const muster_team_shape_t* teams;
  size_t team_count;
  const muster_hierarchy_shape_t* hierarchies;
  size_t hierarchy_count;
  int32_t final_timeouts;       /* any failure ends every rank's waits, until muster_comm_reset */
  int32_t gin_reserved_signals; /* for muster_comm_reserve to draw on */
  int64_t grid_barriers;        /* indices for grid barriers, on each hierarchy */
  /* For backends with few GIN signals. Rounds over the network take more steps, `gin_fan_out` is
   * not used, and on a built-in team a GinBarrier has index 0 alone. */
  int64_t gin_compact;
} muster_config_t;

/* clang-format off */
#define MUSTER_CONFIG_INITIALIZER                                                              \
  {sizeof(muster_config_t), MUSTER_DEVICE_LAYOUT, NCCL_VERSION_CODE,                           \
   /*barriers=*/64, /*stream_barriers=*/1, /*multimem=*/0,                                     \
   MUSTER_GIN_AUTOMATIC, /*gin_contexts=*/1, /*gin_signals=*/0, /*gin_fan_out=*/16,            \
   /*gin_strong_signals=*/1, /*print_stalls=*/1, /*stall_seconds=*/30.0, NULL, 0, NULL, 0,     \
   /*final_timeouts=*/0, /*gin_reserved_signals=*/0, /*grid_barriers=*/1, /*gin_compact=*/0}
/* clang-format on */

typedef struct muster_comm_info_t {
  size_t struct_size;
  int32_t rank;
  int32_t size;
  int32_t lsa_rank;
  int32_t lsa_size;
  int32_t cuda_device;
  int32_t barriers;
  int32_t multimem;
  int32_t gin;         /* what MUSTER_GIN_AUTOMATIC came to */
  int32_t gin_backend; /* an ncclGinType_t; 0 without GIN */
  int32_t gin_contexts;
  uint64_t device_handle; /* the `comm` that the functions of muster_device.h take */
  muster_monitor_t* monitor;
  uint64_t resets;      /* so far */
  int32_t ranks_on_gpu; /* of this communicator, this one too */
  int32_t sms; /* this rank's part of them, as muster_comm_resident_ctas counts; 1 or more */
} muster_comm_info_t;

#define MUSTER_COMM_INFO_INITIALIZER \
  {sizeof(muster_comm_info_t), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, NULL, 0, 0, 0}

/* Collective. Attaches to `nccl`, which stays the caller's.
 * `config` may be null. When it returns on one rank, every rank's barriers are ready. */
MUSTER_API muster_result_t muster_comm_attach(ncclComm_t nccl, const muster_config_t* config,
                                              muster_comm_t** comm);

/* Collective. The same for all of a thread's `count` ranks at once, as after ncclCommInitAll. It
 * attaches all or none. Aborting `monitor`, which may be null, ends the call. */
MUSTER_API muster_result_t muster_comm_attach_all(const ncclComm_t* nccls, size_t count,
                                                  const muster_config_t* config,
                                                  muster_monitor_t* monitor, muster_comm_t** comms);

/* Not collective, so it works after a peer has died. Free its buffers, and release its isolated
 * barriers, first. It waits for this rank's device, and aborts its own waits that stall meanwhile.
 * NCCL's communicator may be gone already, but no other thread may be destroying it. Null is
 * allowed. */
MUSTER_API muster_result_t muster_comm_detach(muster_comm_t* comm);

MUSTER_API muster_result_t muster_comm_info(const muster_comm_t* comm, muster_comm_info_t* info);

/* Fills in a muster::DeviceComm of `size` bytes. muster.hpp calls this. */
MUSTER_API muster_result_t muster_comm_device(const muster_comm_t* comm, void* device_comm,
                                              size_t size);

/* Collective, also after an abort. Waits for this rank's device, so not during stream capture; no
 * thread may launch on this communicator meanwhile. Afterwards its barriers, signals, status and
 * abort flag are as after attaching, and handles, buffers and captured graphs work again. With GIN,
 * it is refused if CUDA C++ kernels were built against another NCCL than the library. */
MUSTER_API muster_result_t muster_comm_reset(muster_comm_t* comm);

/* Collective. The same for all of a thread's `count` ranks at once. */
MUSTER_API muster_result_t muster_comm_reset_all(muster_comm_t* const* comms, size_t count);

/* Collective, with the same count on every rank. Gives every rank's `count` values, rank by rank,
 * so `all` has room for `count` times the number of ranks. It is for setting up, and slow. What may
 * wait for the device, such as loading kernels, can come before it on ranks that share a GPU. */
MUSTER_API muster_result_t muster_comm_gather(muster_comm_t* comm, const int64_t* values,
                                              size_t count, int64_t* all);

/* How many CTAs of a kernel this rank can keep resident at once: the largest grid in which every
 * CTA may wait in a grid barrier. `function` is a CUfunction of this rank's GPU, or a CUkernel, to
 * be launched with `threads` in a CTA and `shared_bytes` of dynamic shared memory.
 *
 * Ranks of `comm` that share a GPU get equal parts of it, or of the fewest SMs that MPS leaves any
 * of them. It counts on their launching the same kernel, and on nothing else staying on the GPU.
 * A kernel with __cluster_dims__ gets whole clusters; a cluster size that is given only at launch
 * is not allowed for. If not even one CTA or cluster fits, that is an error.
 *
 * Not collective. It loads the kernel, which may wait for the device. */
MUSTER_API muster_result_t muster_comm_resident_ctas(const muster_comm_t* comm, void* function,
                                                     int threads, size_t shared_bytes, int* ctas);

/* ---- Named barriers -------------------------------------------------------------------------- */

/* Barrier indices that nothing else uses. They last until their communicator is detached, or, if
 * they are isolated, until they are released. */
typedef struct muster_barriers muster_barriers_t;

/* Collective, with the same name and size on every rank. Reserves the indices 0 to `size` - 1 of
 * each kind of barrier on each team, for kernels that take `device_handle` in place of the
 * communicator's. A name can be used once. With GIN, it draws on `gin_reserved_signals`. */
MUSTER_API muster_result_t muster_comm_reserve(muster_comm_t* comm, const char* name, int size,
                                               muster_barriers_t** barriers,
                                               uint64_t* device_handle);

/* Collective. The same for all of a thread's `count` ranks at once. */
MUSTER_API muster_result_t muster_comm_reserve_all(muster_comm_t* const* comms, size_t count,
                                                   const char* name, int size,
                                                   muster_barriers_t** barriers,
                                                   uint64_t* device_handles);

/* Collective. As muster_comm_reserve, for a library that must not depend on the settings of the
 * program, nor disturb its kernels:
 * - Timeouts are always final, and a failure ends the waits on these barriers alone.
 * - The name may repeat, and the barriers can be released.
 * - They have the built-in teams and hierarchy, and no grid barriers.
 * - Across LSA teams they have GIN contexts of their own, and signals for barriers along the rails.
 *   With one LSA team, or with MUSTER_GIN_NONE, they have no GIN.
 * - Their kernels must be built against the same NCCL as libmuster, whatever the program was.
 * The communicator's abort, roll call, status and reset cover them. */
MUSTER_API muster_result_t muster_comm_reserve_isolated(muster_comm_t* comm, const char* name,
                                                        int size, muster_barriers_t** barriers,
                                                        uint64_t* device_handle);

/* Not collective, and for isolated barriers only. It waits for this rank's device as
 * muster_buffer_free does. The communicator's status forgets their failures. Null is allowed. */
MUSTER_API muster_result_t muster_barriers_release(muster_barriers_t* barriers);

/* As muster_comm_device. */
MUSTER_API muster_result_t muster_barriers_device(const muster_barriers_t* barriers,
                                                  void* device_comm, size_t size);

enum { MUSTER_ISOLATED_STATUS_WORDS = 16 };

/* For isolated barriers only. Gives that many words of host memory, in which their kernels can
 * leave statuses for their owner. They last as long, and are 0 at first and after each reset. */
MUSTER_API muster_result_t muster_barriers_status_words(const muster_barriers_t* barriers,
                                                        muster_status_t** words);

/* ---- Wait statistics ------------------------------------------------------------------------- */

/* None of these calls is collective. Any thread may make them, also while kernels run. */

/* The waits in which `rank` came last. Ranks that come within one poll each get the whole wait. */
typedef struct muster_lateness_t {
  int32_t rank; /* a world rank, or -1 where the wait does not know its sender */
  uint64_t rounds;
  uint64_t waited_ns;
} muster_lateness_t;

/* This rank's waits on one index of one kind, whatever the team, and however they ended. */
typedef struct muster_barrier_statistics_t {
  const char* name;  /* what it was reserved under, or "" */
  int32_t kind;      /* a muster_wait_kind_t */
  uint32_t index;    /* as the kernel gave it; of a flag or a mailbox, the label */
  int32_t and_above; /* whether this covers all higher indices too */
  int32_t tagged;
  uint32_t tag; /* if `tagged`, that of the last tagged wait */
  uint64_t rounds;
  uint64_t waited_ns; /* less the first few polls of each wait: 1 to 2 us on peer memory */
  uint64_t longest_ns;
  const muster_lateness_t* last; /* whoever cost the most time first */
  size_t last_count;
} muster_barrier_statistics_t;

/* Switches statistics on or off for the launches that follow, those of captured graphs too. At
 * first they are off, unless MUSTER_STATISTICS is on or MUSTER_STATISTICS_FOLDER is set. */
MUSTER_API muster_result_t muster_comm_enable_statistics(muster_comm_t* comm, int enabled);

/* Gives `count` entries, which are valid until the calling thread asks again. It does not wait for
 * kernels: synchronise first. */
MUSTER_API muster_result_t muster_comm_statistics(muster_comm_t* comm,
                                                  const muster_barrier_statistics_t** barriers,
                                                  size_t* count);

/* Starts them afresh, as after a warm-up. muster_comm_reset does not. */
MUSTER_API muster_result_t muster_comm_clear_statistics(muster_comm_t* comm);

/* Writes this rank's file for `python -m muster report`. Null means MUSTER_STATISTICS_FOLDER. */
MUSTER_API muster_result_t muster_comm_write_statistics(muster_comm_t* comm, const char* folder);

/* ---- Symmetric buffers ----------------------------------------------------------------------- */

typedef struct muster_buffer muster_buffer_t;

/* Where the copies of a window lie. */
typedef struct muster_window_info_t {
  ncclWindow_t window;
  void* first_peer;    /* the copy of LSA rank 0 */
  int64_t peer_stride; /* bytes from one LSA rank's copy to the next */
  void* multicast;     /* null without multimem */
  int32_t lsa_rank;
  uint32_t serial; /* for checked builds: which buffer has the window; 0 if it is the caller's */
} muster_window_info_t;

/* Collective. Allocates `bytes` of zeroed device memory on every rank, as one symmetric window.
 * `data` is this rank's copy, for CUDA's and NCCL's host calls. */
MUSTER_API muster_result_t muster_buffer_allocate(muster_comm_t* comm, size_t bytes,
                                                  muster_buffer_t** buffer, void** data,
                                                  ncclWindow_t* window);

/* Collective. The same for all of a thread's `count` ranks at once. Each list has `count` entries.
 */
MUSTER_API muster_result_t muster_buffer_allocate_all(muster_comm_t* const* comms, size_t count,
                                                      size_t bytes, muster_buffer_t** buffers,
                                                      void** data, ncclWindow_t* windows);

/* Not collective. It waits for this rank's device; while an exception unwinds, it aborts the waits
 * there that have lasted 2 s. Peers must have finished their puts and gets on it. NCCL's
 * communicator may be gone already. Null is allowed. */
MUSTER_API muster_result_t muster_buffer_free(muster_buffer_t* buffer);

/* Makes every muster_comm_reset zero this rank's copy, as mailboxes and flags need. Not collective,
 * but every rank must ask for it. */
MUSTER_API muster_result_t muster_buffer_clear_on_reset(muster_buffer_t* buffer);

/* Describes a buffer's window, or one that the caller registered on the same NCCL communicator. */
MUSTER_API muster_result_t muster_window_info(const muster_comm_t* comm, ncclWindow_t window,
                                              muster_window_info_t* info);

/* Where an address lies in a symmetric buffer. */
typedef struct muster_buffer_position_t {
  size_t struct_size;
  muster_window_info_t window;
  size_t offset;   /* of the address, in bytes */
  size_t bytes;    /* of the whole buffer */
  uint64_t number; /* equal on all ranks, and given to no other buffer of the communicator */
} muster_buffer_position_t;

#define MUSTER_BUFFER_POSITION_INITIALIZER \
  {sizeof(muster_buffer_position_t), {NULL, NULL, 0, NULL, 0, 0}, 0, 0, 0}

/* Finds the buffer of `comm` that holds an address of this rank's copy, whether that comes from its
 * `data` or from its window. If none does, `number` is 0. It is quick, and makes no CUDA call. */
MUSTER_API muster_result_t muster_buffer_find(const muster_comm_t* comm, const void* address,
                                              muster_buffer_position_t* position);

/* ---- The stream barrier ---------------------------------------------------------------------- */

/* `count` 32-bit words of this rank's device memory. */
typedef struct muster_flags_t {
  uint32_t* words;
  size_t count;
} muster_flags_t;

enum { MUSTER_MAX_FLAG_RANGES = 128 };

typedef struct muster_stream_options_t {
  size_t struct_size;
  uint32_t index;      /* below `stream_barriers`; streams that run side by side need their own */
  uint32_t fence;      /* MUSTER_FENCE_*, on all contexts */
  uint64_t timeout_ns; /* for each of its rounds: one, or two with `reset` */
  int32_t dependent_launch; /* overlap its launch with the kernels before and after it */
  int32_t retry;            /* do not arrive, but resume the barrier that timed out */
  /* Zeroed once every rank has arrived, and before any leaves. All ranks pass a list, or none. */
  const muster_flags_t* reset;
  size_t reset_count;
  muster_status_t* status; /* if not null, memory that the device can write gets the result */
  /* MUSTER_ORDER_ACQ_REL, or MUSTER_ORDER_KERNEL_BOUNDARY, which leaves the release to the ends of
   * the earlier kernels: see docs/contracts.md. */
  uint64_t order;
} muster_stream_options_t;

#define MUSTER_STREAM_OPTIONS_INITIALIZER \
  {sizeof(muster_stream_options_t),       \
   0,                                     \
   MUSTER_FENCE_ALL,                      \
   MUSTER_NO_TIMEOUT,                     \
   0,                                     \
   0,                                     \
   NULL,                                  \
   0,                                     \
   NULL,                                  \
   MUSTER_ORDER_ACQ_REL}

/* Enqueues a barrier across all ranks: what any rank's stream did before it is visible to every
 * rank's stream after it. It does not wait on the host, and can be captured in a graph.
 * `options` may be null. It cannot fence the GIN traffic of CUDA C++ kernels that were built
 * against another NCCL than the library, and says so once on stderr. */
MUSTER_API muster_result_t muster_stream_barrier(muster_comm_t* comm, cudaStream_t stream,
                                                 const muster_stream_options_t* options);

/* Gives the first failure of the stream barriers that have run since the last such call, or 0.
 * It does not wait: synchronise the stream first. */
MUSTER_API muster_result_t muster_stream_status(muster_comm_t* comm, muster_status_t* status);

#ifdef __cplusplus
}
#endif

#undef MUSTER_API

#endif
