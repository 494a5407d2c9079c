"""Muster inside `@triton.jit`. Launch with `extern_libs=muster.triton.extern_libs()`.

    @triton.jit
    def step(comm, status):
        barrier = mt.LsaBarrier(comm, tl.program_id(0))
        produce()
        barrier = barrier.sync()
        if barrier.status().ok():
            consume()
        tl.atomic_max(status, barrier.status().bits().to(tl.int32))

The coop is always the whole program, and every argument is a scalar. Triton's values cannot change,
so a barrier's calls return its next state; to drop that result is a compile error. A round is
tagged if its calls are given a `tag`: unequal tags fail on every member.

In a loop with `num_stages` above 1, Triton starts loads several turns early. A wait for flags stops
that, unless it is given the pointers that it guards. It then returns them, to load through:

    tile, status = flags.wait(k, guard=tile)
"""

from muster.triton._autotune import autotune
from muster.triton._barriers import Barrier, GinBarrier, GridBarrier, LsaBarrier
from muster.triton._calls import Scalar as Scalar
from muster.triton._calls import abi, extern_libs
from muster.triton._flags import FlagSet, TileFlags, raise_flag, wait_flag
from muster.triton._memory import Gin, Symmetric
from muster.triton._queries import (
    Status,
    barriers,
    check_peers,
    gin_contexts,
    lsa_rank,
    rank,
    size,
    world_rank,
)

__all__ = [
    "Barrier",
    "FlagSet",
    "Gin",
    "GinBarrier",
    "GridBarrier",
    "LsaBarrier",
    "Status",
    "Symmetric",
    "TileFlags",
    "abi",
    "autotune",
    "barriers",
    "check_peers",
    "extern_libs",
    "gin_contexts",
    "lsa_rank",
    "raise_flag",
    "rank",
    "size",
    "wait_flag",
    "world_rank",
]
