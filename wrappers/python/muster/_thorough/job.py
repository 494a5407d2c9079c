"""One rank's part in the run: the steps, and what they hand on to each other."""

import contextlib
import functools
import os
import socket
import time
from collections.abc import Callable, Iterator
from typing import Any

from muster import _cuda, _nccl
from muster._comm import enable_transport
from muster._errors import Error, UnsupportedError
from muster._generated.constants import GinConnections
from muster._thorough import report, survey, trial
from muster._thorough.checks import GROUPS, Check, Group, kernels_for
from muster._thorough.comparisons import COMPARISONS, LOOP
from muster._thorough.compiler import Kernels
from muster._thorough.ranks import Ranks
from muster._thorough.report import NOT_TRIED, PASSED, Outcome
from muster._thorough.rig import Rig
from muster._thorough.runner import Step

_SET_UP_SECONDS = 200
_BESIDE_NCCL = Group("beside NCCL", {"multimem": True}, [LOOP])


class Job:
    def __init__(self, ranks: Ranks, *, transport: bool, seconds: float, deadline: float) -> None:
        """Each check runs for about `seconds`, or less if that would pass the deadline."""
        self.facts: dict[str, Any] = {
            "launcher": ranks.launcher,
            "ranks": ranks.size,
            "settings": report.settings(),  # rank 0's, in case the start fails
        }
        self._ranks, self._transport = ranks, transport
        self._seconds, self._deadline = seconds, deadline
        self._checks_left = sum(len(group.checks) for group in GROUPS)
        self._rig: Rig | None = None
        self._why_no_rig = ""
        self._is_one_team = False

    def steps(self) -> Iterator[Step]:
        yield Step("start", self._start, _SET_UP_SECONDS, vital=True)
        yield Step("NCCL's communicator", self._connect, _SET_UP_SECONDS, vital=True)
        for group in GROUPS:
            yield self._set_up_step(group)
            for check in group.checks:
                yield Step(f"{group.name}: {check.name}", functools.partial(self._check, check))
        # Last, because nothing can end a wait of NCCL's.
        yield self._set_up_step(_BESIDE_NCCL)
        for name, compare in COMPARISONS.items():
            yield Step(
                f"{_BESIDE_NCCL.name}: {name}", functools.partial(self._compare, compare), 60
            )
        yield Step("tear-down", self._tear_down, vital=True)

    def abort(self) -> None:
        """Any thread may call it."""
        if rig := self._rig:
            with contextlib.suppress(Error):  # it may have been closed meanwhile
                rig.comm.abort()

    def _set_up_step(self, group: Group) -> Step:
        set_up = functools.partial(self._set_up, group)
        return Step(f"{group.name}: set-up", set_up, _SET_UP_SECONDS)

    def _start(self) -> Outcome:
        ranks, settings = self._ranks, self.facts["settings"]
        position = ranks.agree(socket.gethostname(), survey.positions_on_hosts)[ranks.rank]
        device = position % _cuda.device_count()
        _cuda.set_device(device)
        place = survey.describe(device, settings)

        def combine(places: list[survey.Place]) -> set[int]:
            self.facts |= survey.facts(places)
            return {each.architecture for each in places}

        architectures = ranks.agree(place, combine)
        self._architecture = min(architectures)
        self._kernels = Kernels(ranks, place.architecture, architectures)
        text = "{} ranks; {card}, NCCL {nccl}, Muster {muster}"
        return Outcome(PASSED, text.format(ranks.size, **place.system))

    def _connect(self) -> Outcome:
        if self._transport:
            enable_transport()
        os.environ["NCCL_GRAPH_MIXING_SUPPORT"] = "0"  # it slows each of NCCL's calls in a graph
        identifier = self._ranks.share(_nccl.unique_id() if self._ranks.rank == 0 else b"")
        self._nccl = _nccl.create(identifier, self._ranks.rank, self._ranks.size)
        self._stream = _cuda.new_stream()
        return Outcome(PASSED)

    def _set_up(self, group: Group) -> Outcome:
        self._why_no_rig = "the set-up failed"
        self._close_rig()
        optional = group.needs_gin and self._is_one_team
        settings = group.config | ({"gin": "full"} if optional else {})
        try:
            rig = Rig(self._nccl, settings, self._architecture, self._kernels, self._stream)
        except UnsupportedError as error:
            if not optional:
                raise
            self._why_no_rig = "no GIN"
            return Outcome(NOT_TRIED, str(error))
        topology = rig.topology
        self._is_one_team = topology.teams == 1
        loaded = self._kernels.load(kernels_for(topology, [*GROUPS, _BESIDE_NCCL]))
        self._ranks.share(None)  # every rank has a rig, or none has
        self._rig = rig
        figures = {
            "lsa_teams": topology.teams,
            "lsa_size": topology.lsa_size,
            "multimem": topology.multimem,
            "gin_backend": rig.comm.gin_backend,
            "gin_connections": topology.gin.name.lower(),
            "config": rig.settings,
            "kernels_loaded": loaded,
        }
        text = f"{topology.teams} x {topology.lsa_size} ranks in LSA teams"
        if topology.gin != GinConnections.NONE:
            text += "; {gin_backend} backend, {gin_connections} connections".format(**figures)
        if added := rig.settings.items() - settings.items():
            text += "; it needs " + " and ".join(f"{key}={value}" for key, value in sorted(added))
        return Outcome(PASSED, text, figures)

    def _check(self, check: Check) -> Outcome:
        share = (self._deadline - time.monotonic()) / (3 * self._checks_left)
        self._checks_left -= 1
        if self._rig is None:
            return Outcome(NOT_TRIED, self._why_no_rig)
        if obstacle := check.obstacle(self._rig.topology):
            return Outcome(NOT_TRIED, obstacle)
        return trial.run(self._rig, self._ranks, check, min(self._seconds, share))

    def _compare(self, compare: Callable[[Rig, Ranks], Outcome]) -> Outcome:
        if self._rig is None:
            return Outcome(NOT_TRIED, self._why_no_rig)
        return compare(self._rig, self._ranks)

    def _close_rig(self) -> None:
        rig, self._rig = self._rig, None
        if rig is not None:
            rig.close()
        self._ranks.share(None)

    def _tear_down(self) -> Outcome:
        self._close_rig()
        _nccl.destroy(self._nccl, abort=False)
        return Outcome(PASSED)
