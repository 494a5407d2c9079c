"""The loop of benchmarks/barriers/loop.h in Numba."""

from typing import Any

from numba import cuda

import muster.numba as mn


def make_kernel(checked: bool) -> Any:
    @cuda.jit
    def meet(comm: int, outgoing: Any, incoming: Any, faults: Any, rounds: int) -> None:
        checks = checked and cuda.threadIdx.x == cuda.blockDim.x - 1
        barrier = mn.LsaBarrier(mn.Cta(), comm, cuda.blockIdx.x)
        for count in range(1, rounds + 1):
            word = 2 * cuda.blockIdx.x + count % 2
            if checks:
                outgoing[word] = count
            if not barrier.sync().ok() or (checks and incoming[word] != count):
                faults[0] = 1
                if not checked:
                    return

    return meet
