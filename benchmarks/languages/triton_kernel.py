"""The loop of benchmarks/barriers/loop.h in Triton."""

import triton
import triton.language as tl

import muster.triton as mt


@triton.jit
def meet(
    comm: tl.tensor,
    outgoing: tl.tensor,
    incoming: tl.tensor,
    faults: tl.tensor,
    rounds: tl.tensor,
    checked: tl.constexpr,
) -> None:
    barrier = mt.LsaBarrier(comm, tl.program_id(0))
    fault = False
    count = 0
    while count < rounds and not fault:
        count += 1
        word = 2 * tl.program_id(0) + count % 2
        if checked:
            tl.store(outgoing + word, count)
        barrier = barrier.sync()
        fault = not barrier.status().ok()
        if checked:
            tl.store(faults, 1, mask=tl.load(incoming + word) != count)
    tl.store(faults, 1, mask=fault)
