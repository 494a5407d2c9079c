"""A communicator with the memory that the checks use, and the stream that they run in."""

import contextlib
import ctypes
import functools
import statistics
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from muster import _cuda
from muster._all_reduce import AllReduce
from muster._comm import Comm
from muster._config import Config
from muster._errors import Error, UnsupportedError
from muster._status import Status
from muster._storage import flag_set_bytes, packets_bytes
from muster._thorough.checks import (
    MOST_LINKS,
    PACKET_WORDS,
    ROW_WORDS,
    THREADS,
    UNITS,
    Check,
    Topology,
)
from muster._thorough.compiler import Kernels
from muster._thorough.plan import Plan, Score

TIMEOUT_NS = 5 * 10**9
MOST_FLOATS = 2 << 20

# What a GIN backend may demand, in the order in which it is conceded.
_CONCESSIONS: list[dict[str, Any]] = [
    {"gin_compact": True},
    {"gin_strong_signals": False},
    {"gin_compact": True, "gin_strong_signals": False},
]


class Floats(NamedTuple):
    address: int
    length: int

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {"shape": (self.length,), "typestr": "<f4", "data": (self.address, False)}


def attach(nccl: int, settings: dict[str, Any]) -> tuple[Comm, dict[str, Any]]:
    """Collective. Also gives the settings, with what had to be added to them."""
    config = Config(barriers=UNITS, gin_signals=UNITS, stall_seconds=20, **settings)
    try:
        return Comm(nccl, config), settings
    except UnsupportedError:
        for concession in _CONCESSIONS:
            with contextlib.suppress(UnsupportedError):
                return Comm(nccl, replace(config, **concession)), settings | concession
        raise


class Rig:
    def __init__(
        self, nccl: int, settings: dict[str, Any], architecture: int, kernels: Kernels, stream: int
    ) -> None:
        """Collective."""
        self.comm, self.settings = attach(nccl, settings)
        self.stream, self._kernels, comm = stream, kernels, self.comm
        self.topology = Topology(
            size=comm.size,
            lsa_size=comm.lsa_size,
            architecture=architecture,
            multimem=comm.has_multimem,
            gin=comm.gin,
            fences_puts=self.settings.get("gin_strong_signals", True)
            or comm.gin_backend == "EFA GDA",
            compact=self.settings.get("gin_compact", False),
        )
        self._data = comm.allocate(2 * (comm.lsa_size + MOST_LINKS) * ROW_WORDS, "uint32")
        packets = packets_bytes(UNITS * THREADS, comm.lsa_size, 4 * PACKET_WORDS)
        self._storage = comm.allocate(max(packets, flag_set_bytes(UNITS * comm.lsa_size)), "uint8")
        self._storage.clear_on_reset()
        self._allocations = contextlib.ExitStack()
        self._score = self._allocations.enter_context(_cuda.memory(ctypes.sizeof(Score)))
        self._salt = 0

    @functools.cached_property
    def all_reduce(self) -> AllReduce:
        """Collective, the first time."""
        return AllReduce(self.comm, timeout_ns=TIMEOUT_NS)

    @functools.cached_property
    def _symmetric(self) -> int:
        buffer = self.comm.allocate(2 * MOST_FLOATS, "float32")
        return int(buffer.__cuda_array_interface__["data"][0])

    @functools.cached_property
    def _ordinary(self) -> int:
        return self._allocations.enter_context(_cuda.memory(2 * 4 * MOST_FLOATS))

    def arrays(self, length: int, *, symmetric: bool) -> tuple[Floats, Floats]:
        """An all-reduce's input and output. Collective, the first time."""
        start = self._symmetric if symmetric else self._ordinary
        return Floats(start, length), Floats(start + 4 * MOST_FLOATS, length)

    def begin(self, check: Check) -> Plan:
        """Collective. Leaves no trace of an earlier check, or of its failure."""
        self.comm.reset()
        self.comm.stream_status()
        _cuda.clear(self._score, ctypes.sizeof(Score), self.stream)
        self._salt += 1
        return check.plan(self.topology).but(
            comm=self.comm.device_handle,
            data=self._data.window,
            storage=self._storage.window,
            score=self._score,
            timeout_ns=TIMEOUT_NS,
            rank=self.comm.rank,
            salt=self._salt,
        )

    def launch(self, check: Check, plan: Plan) -> None:
        ctas = plan.units * check.cluster
        _cuda.launch(self._kernels[check.kernel], ctas, THREADS, plan, self.stream)

    def stream_barrier(self, fence: int, *, dependent_launch: bool = False) -> None:
        self.comm.stream_barrier(
            self.stream, fence=fence, timeout_ns=TIMEOUT_NS, dependent_launch=dependent_launch
        )

    def score(self) -> Score:
        """Waits for the stream, and raises if a call has failed in a kernel."""
        _cuda.finish(self.stream)
        score = Score.from_buffer_copy(_cuda.read(self._score, ctypes.sizeof(Score)))
        if not (report := self.comm.status()):
            raise Error(report.message)
        self.comm.stream_status().check()
        Status.from_bits(score.status).check()
        return score

    def microseconds(self, enqueue: Callable[[], None]) -> float:
        """Collective. The median time of a graph, whose first launch brings the ranks together."""
        with _cuda.graph(self.stream, enqueue) as launch:
            times = _cuda.microseconds(self.stream, [launch] * 4)
        self.score()
        return statistics.median(times[1:])

    def close(self) -> None:
        self.comm.close()
        self._allocations.close()
