"""The classes and functions of muster.numba and muster.cute, written once.

This package is a template, and cannot be imported under its own name. `muster._template` imports it
once for each kernel compiler, with that compiler's module in the place of `compiler.pyi`.
"""

from .barrier_sessions import Barrier, GinBarrier, GridBarrier, LsaBarrier
from .compiler import abi
from .core import (
    Cluster,
    Coop,
    Cta,
    Lanes,
    Status,
    Thread,
    Warp,
    WarpGroup,
    WarpSpan,
    barriers,
    check_peers,
    gin_contexts,
    lsa_rank,
    rank,
    size,
    world_rank,
)
from .flags import FlagSet, TileFlags, raise_flag, wait_flag
from .helper_warp import HelperRoles, HelperWarp, MbarrierPhase
from .mailboxes import Mailbox, Mailboxes, PacketMailbox, Packets
from .memory import Gin, Symmetric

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
