"""Barriers for GPU kernels on NCCL's device API.

This module is the host side. Kernels use `muster.triton` or `muster.numba`, and PyTorch
programs `muster.torch`.
"""

from muster._all_reduce import AllReduce, Crossings
from muster._barriers import Barriers
from muster._buffer import Buffer, Position
from muster._comm import Comm, enable_transport
from muster._config import Config, HierarchyShape, TeamShape
from muster._errors import (
    AbortedError,
    BrokenError,
    CudaError,
    Error,
    InvalidArgumentError,
    MismatchError,
    NcclError,
    PeerError,
    TimedOutError,
    UnsupportedError,
    VersionError,
)
from muster._extension import ExtensionFlags, extension_flags, nccl_version
from muster._files import install_prefix
from muster._generated.constants import Algorithm, GinConnections, Op, Refusal, WaitKind
from muster._monitor import Monitor
from muster._report import StatusReport
from muster._roll_call import Stall, find_absent
from muster._statistics import BarrierStatistics, Lateness
from muster._status import Status
from muster._storage import flag_set_bytes, mailbox_bytes, packets_bytes
from muster._types import (
    EVERY_PEER,
    NO_TIMEOUT,
    Cue,
    Fence,
    FlagRole,
    GinContext,
    Hierarchy,
    Order,
    StatusCode,
    Team,
    declared_hierarchy,
    declared_team,
)

__all__ = [
    "EVERY_PEER",
    "NO_TIMEOUT",
    "AbortedError",
    "Algorithm",
    "AllReduce",
    "BarrierStatistics",
    "Barriers",
    "BrokenError",
    "Buffer",
    "Comm",
    "Config",
    "Crossings",
    "CudaError",
    "Cue",
    "Error",
    "ExtensionFlags",
    "Fence",
    "FlagRole",
    "GinConnections",
    "GinContext",
    "Hierarchy",
    "HierarchyShape",
    "InvalidArgumentError",
    "Lateness",
    "MismatchError",
    "Monitor",
    "NcclError",
    "Op",
    "Order",
    "PeerError",
    "Position",
    "Refusal",
    "Stall",
    "Status",
    "StatusCode",
    "StatusReport",
    "Team",
    "TeamShape",
    "TimedOutError",
    "UnsupportedError",
    "VersionError",
    "WaitKind",
    "declared_hierarchy",
    "declared_team",
    "enable_transport",
    "extension_flags",
    "find_absent",
    "flag_set_bytes",
    "install_prefix",
    "mailbox_bytes",
    "nccl_version",
    "packets_bytes",
]
