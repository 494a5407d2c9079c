"""Kernels whose block size is tuned, and whose buffer may come as a tensor."""

import triton
import triton.language as tl

import muster
import muster.triton as mt

TIMEOUT_NS = tl.constexpr(60 * 10**9)


@triton.jit
def add_ranks(comm, source, output, count, block: tl.constexpr):
    """Adds the LSA team's copies to `output`. Unequal blocks would guard unequal parts."""
    tl.static_assert(block >= 32, "the block is too small")
    inputs = mt.Symmetric(source)
    barrier = mt.LsaBarrier(comm, tl.program_id(0))
    barrier = barrier.sync(timeout_ns=TIMEOUT_NS, tag=block)
    if barrier.status().ok():
        for start in range(tl.program_id(0) * block, count, tl.num_programs(0) * block):
            offsets = start + tl.arange(0, block)
            total = tl.load(output + offsets, mask=offsets < count)
            for peer in range(mt.size(comm, muster.Team.LSA)):
                total += tl.load(inputs.peer(peer) + offsets, mask=offsets < count)
            tl.store(output + offsets, total, mask=offsets < count)
        barrier = barrier.sync(timeout_ns=TIMEOUT_NS)


@triton.jit
def meet_grid(comm, status, programs: tl.constexpr):
    barrier = mt.GridBarrier(comm, 0, muster.Hierarchy.LSA)
    barrier = barrier.sync(timeout_ns=TIMEOUT_NS)
    tl.atomic_max(status, barrier.status().bits().to(tl.int32))
