"""Muster inside Numba's `@cuda.jit`. Using it links the LTO-IR into the kernel.

    @cuda.jit
    def step(comm, status):
        barrier = mn.LsaBarrier(mn.Cta(), comm, cuda.blockIdx.x)
        produce()
        result = barrier.sync()
        if result.ok():
            consume()
        else:
            cuda.atomic.max(status, 0, result.bits())

Every thread of a coop makes each call, with equal arguments. A round is tagged if its calls are
given a `tag`: unequal tags fail on every member.
"""

from muster._numba_barriers import Barrier, GinBarrier, GridBarrier, LsaBarrier
from muster._numba_core import (
    Cluster,
    Coop,
    Cta,
    Lanes,
    Status,
    Thread,
    Warp,
    WarpGroup,
    WarpSpan,
    abi,
    barriers,
    check_peers,
    gin_contexts,
    lsa_rank,
    rank,
    size,
    world_rank,
)
from muster._numba_flags import FlagSet, TileFlags, raise_flag, wait_flag
from muster._numba_helper_warp import HelperRoles, HelperWarp, MbarrierPhase
from muster._numba_mailboxes import Mailbox, Mailboxes, PacketMailbox, Packets
from muster._numba_memory import Gin, Symmetric

__all__ = [
    "Barrier",
    "Cluster",
    "Coop",
    "Cta",
    "FlagSet",
    "Gin",
    "GinBarrier",
    "GridBarrier",
    "HelperRoles",
    "HelperWarp",
    "Lanes",
    "LsaBarrier",
    "Mailbox",
    "Mailboxes",
    "MbarrierPhase",
    "PacketMailbox",
    "Packets",
    "Status",
    "Symmetric",
    "Thread",
    "TileFlags",
    "Warp",
    "WarpGroup",
    "WarpSpan",
    "abi",
    "barriers",
    "check_peers",
    "gin_contexts",
    "lsa_rank",
    "raise_flag",
    "rank",
    "size",
    "wait_flag",
    "world_rank",
]
