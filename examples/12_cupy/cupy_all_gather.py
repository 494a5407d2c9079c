"""An all-gather in one CUDA C++ kernel, which NVRTC compiles and CuPy launches, checked.

scripts/launch -n 4 python examples/12_cupy/cupy_all_gather.py
"""

import argparse

import cupy
from mpi4py import MPI

import muster
import muster.nvrtc

BLOCKS = 16
THREADS = 256
SOURCE = """
#include <muster_device.h>

// Stores `input` in this rank's row of every rank's copy of `rows`. `status` keeps a failure.
extern "C" __global__ void all_gather(muster_device_comm_t comm, muster_window_t rows,
                                      const float* input, int count, muster_status_t* status) {
  const uint64_t row = sizeof(float) * count * muster_team_rank(comm, MUSTER_TEAM_LSA);
  const muster_coop_t cta = muster_coop_cta();
  const muster_barrier_t barrier = muster_lsa_barrier(MUSTER_TEAM_LSA, blockIdx.x);
  muster_session_t session = muster_lsa_open(comm, cta, barrier);

  session = muster_lsa_sync(comm, cta, barrier, session, MUSTER_ORDER_ACQ_REL, MUSTER_NO_TIMEOUT);
  if (muster_session_status(session) == 0) {  // nobody still reads the last rows
    for (int peer = 0; peer < muster_team_size(comm, MUSTER_TEAM_LSA); ++peer) {
      float* theirs = reinterpret_cast<float*>(muster_peer_pointer(rows, row, peer));
      for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        theirs[i] = input[i];
    }
    session = muster_lsa_sync(comm, cta, barrier, session, MUSTER_ORDER_ACQ_REL, MUSTER_NO_TIMEOUT);
  }
  const muster_status_t result = muster_session_status(session);
  if (result != 0) atomicMax(status, result);  // graver statuses are larger
}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description="An all-gather in one CuPy kernel, checked.")
    parser.add_argument("--count", type=int, default=100_003, help="floats on each rank")
    count = parser.parse_args().count

    with muster.Comm.from_mpi(MPI.COMM_WORLD) as comm, cupy.cuda.Device(comm.cuda_device):
        all_gather = muster.nvrtc.cupy_kernel(SOURCE, "all_gather")
        rows = comm.allocate((comm.lsa_size, count), "float32")
        everyones = cupy.arange(comm.lsa_size * count).reshape(comm.lsa_size, count)
        status = cupy.zeros(1, "uint32")
        for step in range(10):
            expected = (everyones + step).astype("float32")
            mine = expected[comm.lsa_rank]
            arguments = comm.device_handle, rows.window, mine, cupy.int32(count), status
            all_gather((BLOCKS,), (THREADS,), arguments)
            muster.Status.from_bits(status.item()).check()
            cupy.testing.assert_array_equal(cupy.asarray(rows), expected)
        if comm.rank == 0:
            print(f"CuPy: {comm.lsa_size} ranks gathered {count} floats each exactly")


if __name__ == "__main__":
    main()
