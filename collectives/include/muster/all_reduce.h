/* The all-reduce of libmuster_collectives.so. C99. all_reduce.hpp wraps it for C++.
 *
 * "Collective" and `struct_size` mean what they do in muster.h. */
#ifndef MUSTER_ALL_REDUCE_H
#define MUSTER_ALL_REDUCE_H

#include <stddef.h>
#include <stdint.h>

#include "muster/muster.h"

#ifdef __cplusplus
extern "C" {
#endif

#define MUSTER_API __attribute__((visibility("default")))

typedef enum {
  MUSTER_TYPE_FLOAT32 = 0,
  MUSTER_TYPE_FLOAT16 = 1,
  MUSTER_TYPE_BFLOAT16 = 2,
  MUSTER_TYPE_INT32 = 3
} muster_type_t;

typedef enum { MUSTER_OP_SUM = 0, MUSTER_OP_MIN = 1, MUSTER_OP_MAX = 2 } muster_op_t;

/* docs/all-reduce.md says what each needs, and what it sends. */
typedef enum {
  MUSTER_ALGORITHM_AUTOMATIC = 0,
  MUSTER_ALGORITHM_ONE_SHOT = 1,
  MUSTER_ALGORITHM_TWO_SHOT = 2,
  MUSTER_ALGORITHM_STAGED = 3,
  MUSTER_ALGORITHM_PULL_ONE_SHOT = 4,
  MUSTER_ALGORITHM_PULL_TWO_SHOT = 5,
  MUSTER_ALGORITHM_DIRECT = 6,
  MUSTER_ALGORITHM_MULTIMEM = 7,
  MUSTER_ALGORITHM_HIERARCHICAL = 8
} muster_algorithm_t;

enum { MUSTER_MAX_HIDDEN_SIZE = 16384 };

/* The cause and remedy of the calling thread's last error in a call of this header. */
MUSTER_API const char* muster_all_reduce_last_error(void);

/* Barriers and scratch memory for the all-reduces of one stream at a time. */
typedef struct muster_all_reduce muster_all_reduce_t;

/* Equal on all ranks, except for the timeout. `launch_bytes` is from 1 to 256 MiB. `max_ctas` is
 * from 2 to 256; 0 gives at most 16 across LSA teams. */
typedef struct muster_all_reduce_options_t {
  size_t struct_size;
  uint64_t timeout_ns; /* for each wait in a kernel */
  /* The most that one launch passes through scratch memory, which is 8 times this. */
  size_t launch_bytes;
  int32_t max_ctas;         /* each takes half of an SM; 0 is one for each SM that the rank has */
  int32_t dependent_launch; /* overlap its launch with the kernels before and after it */
  /* With which peers read a symmetric input: MUSTER_ORDER_KERNEL_BOUNDARY, or ACQ_REL. */
  uint64_t order;
} muster_all_reduce_options_t;

#define MUSTER_ALL_REDUCE_OPTIONS_INITIALIZER                             \
  {sizeof(muster_all_reduce_options_t), MUSTER_NO_TIMEOUT, 8 << 20, 0, 1, \
   MUSTER_ORDER_KERNEL_BOUNDARY}

/* Collective. `comm` must outlive it. `options` may be null. The communicator's abort, roll call,
 * status and reset cover it. */
MUSTER_API muster_result_t muster_all_reduce_create(muster_comm_t* comm,
                                                    const muster_all_reduce_options_t* options,
                                                    muster_all_reduce_t** all_reduce);

/* Not collective. It waits for this rank's device, as freeing a buffer does. Null is allowed. */
MUSTER_API muster_result_t muster_all_reduce_destroy(muster_all_reduce_t* all_reduce);

/* The pointers are to this rank's device memory, aligned to their elements. If any rank's input or
 * output lies in a symmetric buffer, every rank's lies at the same place of that buffer. */
typedef struct muster_all_reduce_call_t {
  size_t struct_size;
  const void* input;
  void* output; /* the input, or apart from it */
  size_t count;
  int32_t type;      /* a muster_type_t */
  int32_t op;        /* a muster_op_t */
  int32_t algorithm; /* a muster_algorithm_t */
  int32_t ctas;      /* that move data, below max_ctas; 0 leaves it to the library */

  /* With a hidden size, the message is rows of that many floating-point elements, and:
   *   residual_output = sum + residual
   *   output = residual_output / sqrt(mean(residual_output^2) + epsilon) * weight
   * The residual and the weight may be read before the ranks meet. */
  size_t hidden_size;
  const void* residual;
  void* residual_output; /* the residual, or apart from all others */
  const void* weight;    /* one row */
  double epsilon;
} muster_all_reduce_call_t;

#define MUSTER_ALL_REDUCE_CALL_INITIALIZER \
  {sizeof(muster_all_reduce_call_t), NULL, NULL, 0, 0, 0, 0, 0, 0, NULL, NULL, NULL, 1e-6}

/* Enqueues the call. It does not wait on the host, and can be captured in a graph. Every rank makes
 * the same calls in the same order, and a rank's calls must not run at the same time. If they do,
 * or the ranks' calls differ, all fail, and at least one rank hears why.
 *
 * A failure is final: the outputs of this call and all later ones are undefined, until
 * muster_comm_reset. Once the host knows of one, this returns MUSTER_ERROR_PEER. */
MUSTER_API muster_result_t muster_all_reduce_enqueue(muster_all_reduce_t* all_reduce,
                                                     const muster_all_reduce_call_t* call,
                                                     cudaStream_t stream);

/* Gives the error that enqueuing these arguments would, or else the algorithm that serves them. It
 * enqueues nothing. `algorithm` may be null. */
MUSTER_API muster_result_t muster_all_reduce_query(const muster_all_reduce_t* all_reduce,
                                                   const muster_all_reduce_call_t* call,
                                                   int32_t* algorithm);

/* Gives 0, or the first failure of the calls that have run since the last reset. It does not wait.
 */
MUSTER_API muster_result_t muster_all_reduce_status(muster_all_reduce_t* all_reduce,
                                                    muster_status_t* status);

/* The largest message, in bytes, that each algorithm is chosen for. */
typedef struct muster_all_reduce_crossings_t {
  size_t struct_size;
  size_t one_shot;           /* for ordinary inputs; then the two-shot */
  size_t two_shot;           /* and then the staged one */
  size_t symmetric_one_shot; /* for symmetric inputs; then the pulling two-shot */
  size_t pull_two_shot;      /* and then one with barriers alone */
  size_t fused; /* a one-shot also does the norm, if its rows are few and short enough */
} muster_all_reduce_crossings_t;

#define MUSTER_ALL_REDUCE_CROSSINGS_INITIALIZER \
  {sizeof(muster_all_reduce_crossings_t), 0, 0, 0, 0, 0}

MUSTER_API muster_result_t muster_all_reduce_crossings(const muster_all_reduce_t* all_reduce,
                                                       muster_all_reduce_crossings_t* crossings);

/* Every rank sets the same ones, between the same two calls. Captured graphs keep their choices. */
MUSTER_API muster_result_t muster_all_reduce_set_crossings(
    muster_all_reduce_t* all_reduce, const muster_all_reduce_crossings_t* crossings);

/* Collective, and not during capture. Times the algorithms in `stream`, and sets the crossings that
 * suit this machine. It waits for the stream. Without multimem, results keep their bits. */
MUSTER_API muster_result_t muster_all_reduce_tune(muster_all_reduce_t* all_reduce,
                                                  cudaStream_t stream);

#ifdef __cplusplus
}
#endif

#undef MUSTER_API

#endif
