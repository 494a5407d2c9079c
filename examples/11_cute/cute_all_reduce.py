"""An all-reduce in one kernel of the CuTe DSL, checked. CuPy holds the arrays.

scripts/launch -n 4 python examples/11_cute/cute_all_reduce.py
"""

import argparse

import cupy
from cutlass import AddressSpace, Float32, Int32, Uint32, Uint64, cute
from cutlass.cute.runtime import make_ptr
from mpi4py import MPI

import muster
import muster.cute as mc

BLOCKS = 16
THREADS = 256


@cute.kernel
def all_reduce(
    comm: Uint64, window: Uint64, output: cute.Pointer, count: Int32, status: cute.Pointer
) -> None:
    """Sums the LSA team's copies of `window` into `output`. `status` keeps a failure."""
    block, thread = cute.arch.block_idx()[0], cute.arch.thread_idx()[0]
    inputs = mc.Symmetric(window, Float32)
    barrier = mc.LsaBarrier(mc.Cta(), comm, block)
    result = barrier.sync()  # every rank's input is ready
    if result.ok():
        for i in range(block * THREADS + thread, count, BLOCKS * THREADS):
            total = Float32(0)
            for peer in range(mc.size(comm, muster.Team.LSA)):
                total += inputs.peer(peer)[i]
            output[i] = total
        result = barrier.sync()  # nobody still reads this rank's input
    if not result.ok():
        cute.arch.atomic_max(status, result.bits())  # graver statuses are larger


@cute.jit
def launch(
    comm: Uint64, window: Uint64, output: cute.Pointer, count: Int32, status: cute.Pointer
) -> None:
    kernel = all_reduce(comm, window, output, count, status)
    kernel.launch(grid=(BLOCKS, 1, 1), block=(THREADS, 1, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description="An all-reduce in the CuTe DSL, checked.")
    parser.add_argument("--count", type=int, default=100_003, help="floats on each rank")
    count = parser.parse_args().count

    with muster.Comm.from_mpi(MPI.COMM_WORLD) as comm, cupy.cuda.Device(comm.cuda_device):
        buffer = comm.allocate(count, "float32")
        pattern = cupy.arange(count, dtype="float32") % 1000
        output, status = cupy.zeros(count, "float32"), cupy.zeros(1, "uint32")
        arguments = (
            Uint64(comm.device_handle),
            Uint64(buffer.window),
            make_ptr(Float32, output.data.ptr, AddressSpace.gmem),
            Int32(count),
            make_ptr(Uint32, status.data.ptr, AddressSpace.gmem),
        )
        compiled = cute.compile(launch, *arguments)
        for step in range(10):
            cupy.asarray(buffer)[:] = pattern * (comm.lsa_rank + 1) + step
            compiled(*arguments)
            muster.Status.from_bits(status.item()).check()
            expected = pattern * sum(range(1, comm.lsa_size + 1)) + step * comm.lsa_size
            cupy.testing.assert_array_equal(output, expected)
        if comm.rank == 0:
            print(f"CuTe DSL: {comm.lsa_size} ranks summed {count} floats exactly")


if __name__ == "__main__":
    main()
