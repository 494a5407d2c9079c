"""An all-reduce in one Numba kernel, checked.

scripts/launch -n 4 python examples/06_numba/numba_all_reduce.py
"""

import argparse

import numpy as np
from mpi4py import MPI
from numba import cuda

import muster
import muster.numba as mn

BLOCKS = 16
THREADS = 256


@cuda.jit
def all_reduce(comm: int, window: int, output: np.ndarray) -> None:
    """Sums the LSA team's copies of `window` into `output`."""
    inputs = mn.Symmetric(window, np.float32)
    barrier = mn.LsaBarrier(mn.Cta(), comm, cuda.blockIdx.x)
    if not barrier.sync().ok():  # every rank's input is ready
        return
    for i in range(cuda.grid(1), output.size, cuda.gridsize(1)):
        total = np.float32(0)
        for peer in range(mn.size(comm, muster.Team.LSA)):
            total += inputs.peer(peer)[i]
        output[i] = total
    barrier.sync()  # nobody still reads this rank's input


def main() -> None:
    parser = argparse.ArgumentParser(description="An all-reduce in one Numba kernel, checked.")
    parser.add_argument("--count", type=int, default=100_003, help="floats on each rank")
    count = parser.parse_args().count

    with muster.Comm.from_mpi(MPI.COMM_WORLD) as comm:
        buffer = comm.allocate(count, np.float32)
        pattern = np.arange(count, dtype=np.float32) % 1000
        output = cuda.device_array(count, np.float32)
        for step in range(10):
            cuda.as_cuda_array(buffer).copy_to_device(pattern * (comm.lsa_rank + 1) + step)
            all_reduce[BLOCKS, THREADS](comm.device_handle, buffer.window, output)
            expected = pattern * sum(range(1, comm.lsa_size + 1)) + step * comm.lsa_size
            np.testing.assert_array_equal(output.copy_to_host(), expected)
        if comm.rank == 0:
            print(f"Numba: {comm.lsa_size} ranks summed {count} floats exactly")


if __name__ == "__main__":
    main()
