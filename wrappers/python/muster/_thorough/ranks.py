"""How the job's processes talk. It needs neither NCCL nor a GPU, which are under test."""

import os
import pickle
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import timedelta
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, TypeVar

from muster._analysis import words
from muster._errors import UnsupportedError

_Value = TypeVar("_Value")
_Result = TypeVar("_Result")
_MOST_CAUSES = 4


class Complaint(NamedTuple):
    """What a rank that has failed brings to `agree`, whatever the others bring."""

    text: str


class RanksFailedError(Exception):
    """Every rank gets it from the same call."""


def _summarize(values: list[Any]) -> Complaint | None:
    causes = defaultdict(list)
    for rank, value in enumerate(values):
        if isinstance(value, Complaint):
            causes[value.text].append(rank)
    lines = [f"{words.ranks(ranks)}: {text}" for text, ranks in causes.items()]
    if others := [rank for ranks in list(causes.values())[_MOST_CAUSES:] for rank in ranks]:
        lines[_MOST_CAUSES:] = [f"{words.ranks(sorted(others))} failed too"]
    return Complaint("\n".join(lines)) if lines else None


class Ranks(ABC):
    launcher: str
    rank: int
    size: int
    is_waiting = False
    """For the other ranks."""

    @abstractmethod
    def gather(self, value: object) -> list[Any]:
        """Rank 0 gets each rank's. The others need not wait."""

    @abstractmethod
    def broadcast(self, value: object) -> Any:
        """Gives rank 0's."""

    def agree(
        self, value: _Value | Complaint, combine: Callable[[list[_Value]], _Result]
    ) -> _Result:
        """Collective. Rank 0 combines the ranks' values, and all get the result."""
        self.is_waiting = True
        values = self.gather(value)
        result: _Result | Complaint = self.broadcast(
            (_summarize(values) or combine(values)) if self.rank == 0 else None
        )
        self.is_waiting = False
        if isinstance(result, Complaint):
            raise RanksFailedError(result.text)
        return result

    def share(self, value: _Value) -> _Value:
        """Collective. Gives rank 0's."""
        return self.agree(value, lambda values: values[0])


class MpiRanks(Ranks):
    launcher = "mpirun"

    def __init__(self) -> None:
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            raise UnsupportedError(f"{error}: install MPI, and pip install mpi4py") from None
        self._world = MPI.COMM_WORLD
        self.rank, self.size = self._world.rank, self._world.size

    def gather(self, value: object) -> list[Any]:
        return self._world.gather(value) or []

    def broadcast(self, value: object) -> Any:
        return self._world.bcast(value)


class TorchRanks(Ranks):
    """On torchrun's store alone: a process group would connect every pair of ranks."""

    launcher = "torchrun"

    def __init__(self, seconds: float) -> None:
        try:
            from torch import distributed

            meeting = distributed.rendezvous("env://", timeout=timedelta(seconds=seconds))
            store, self.rank, self.size = next(meeting)
        except (ImportError, RuntimeError, ValueError) as error:
            raise UnsupportedError(f"cannot meet torchrun's other ranks: {error}") from None
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")  # the store outlives it
        self._store = distributed.PrefixStore(f"muster-doctor/{attempt}", store)
        self._calls = 0

    def gather(self, value: object) -> list[Any]:
        self._calls += 1
        self._store.set(f"{self._calls}/{self.rank}", pickle.dumps(value))
        keys = [f"{self._calls}/{rank}" for rank in range(self.size if self.rank == 0 else 0)]
        return [pickle.loads(self._store.get(key)) for key in keys]

    def broadcast(self, value: object) -> Any:
        self._calls += 1
        if self.rank == 0:
            self._store.set(str(self._calls), pickle.dumps(value))
        return pickle.loads(self._store.get(str(self._calls)))


class PipeRanks(Ranks):
    """The processes that the doctor starts itself. Rank 0 has a pipe to each other one."""

    launcher = "none"

    def __init__(self, rank: int, size: int, pipes: Sequence[Connection]) -> None:
        self.rank, self.size, self._pipes = rank, size, pipes

    def gather(self, value: object) -> list[Any]:
        if self.rank == 0:
            return [value, *(pipe.recv() for pipe in self._pipes)]
        self._pipes[0].send(value)
        return []

    def broadcast(self, value: object) -> Any:
        if self.rank != 0:
            return self._pipes[0].recv()
        for pipe in self._pipes:
            pipe.send(value)
        return value


def join(*, mpi: bool, seconds: float) -> Ranks | None:
    """The ranks that a launcher has started, if one has."""
    if not mpi and {"RANK", "WORLD_SIZE", "MASTER_ADDR"} <= os.environ.keys():
        return TorchRanks(seconds)
    if mpi or {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMIX_RANK"} & os.environ.keys():
        return MpiRanks()
    return None
