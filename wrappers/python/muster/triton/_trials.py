"""Finds the fastest config of a kernel, with the same launches on every rank."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

import triton
from triton.errors import TritonError
from triton.runtime import driver

from muster._errors import InvalidArgumentError, PeerError
from muster.triton._ranks import Ranks

_FIRST_LAUNCHES = 5
_MOST_LAUNCHES = 1000


class Trials:
    """Every method is collective.

    Args:
        plain: Triton's own autotuner, which no other launch uses. It has the kernel and the hooks.
        arguments: Those of the launch.
        keywords: Likewise, with the grid.
        named: Both by name, as hooks take them.
    """

    def __init__(
        self,
        ranks: Ranks,
        plain: Any,
        arguments: Sequence[Any],
        keywords: dict[str, Any],
        named: dict[str, Any],
    ) -> None:
        self._ranks, self._comm, self._plain = ranks, ranks.comm, plain
        self._arguments, self._keywords, self._named = arguments, keywords, named
        self._gpu = driver.active.get_device_interface()
        self._stream = driver.active.get_current_stream(driver.active.get_current_device())

    def usable(self, configs: Sequence[triton.Config]) -> list[triton.Config]:
        """Those that compile and fit on every rank. If there is none, it raises."""
        with self._ranks.deferring():
            if self._gpu.is_current_stream_capturing():
                raise InvalidArgumentError(
                    f"cannot {self._ranks.action} while a graph is being captured: launch it once "
                    "before, with the same key"
                )
            self._gpu.synchronize()  # no other stream may be in a stream barrier
            self._comm.check()
        self._ranks.gather()

        objections: list[Exception | None] = [None] * len(configs)
        self._meet()
        with self._ranks.deferring():
            objections = [self._objection(config) for config in configs]
        refusals = self._ranks.gather(*(objection is not None for objection in objections))
        if usable := [c for c, refused in zip(configs, refusals, strict=True) if not any(refused)]:
            return usable
        raise next(filter(None, objections), None) or PeerError(
            f"cannot {self._ranks.action}: no config compiles and fits on all ranks. The error of "
            f"rank {refusals[0].index(1)} gives a cause"
        )

    def fastest(self, configs: Sequence[triton.Config]) -> triton.Config:
        """By the time of its slowest rank. It leaves the arguments ready for the real launch."""
        best = min(configs, key=self._nanoseconds) if len(configs) > 1 else configs[0]
        with self._ranks.deferring():
            self._plain.pre_hook(self._named | best.all_kwargs(), reset_only=True)
        self._ranks.gather()
        self._meet()
        return best

    def _objection(self, config: triton.Config) -> Exception | None:
        """Rehearses a launch on an empty grid, which does all but start the kernel."""
        grid, programs = self._keywords["grid"], []

        def empty_grid(named: dict[str, Any]) -> tuple[int]:
            programs.append(math.prod(grid(named) if callable(grid) else grid))
            return (0,)

        self._before(config)
        try:
            kernel = self._launch(config, empty_grid)
        except TritonError as error:
            _say(f"{config} is not usable: {error}")
            self._after(config, error)
            return error
        self._after(config, None)
        if _meets_whole_grid(kernel) and programs[0] > (most := self._comm.resident_ctas(kernel)):
            return InvalidArgumentError(
                f"cannot {self._ranks.action}: with {config}, its grid barrier has {programs[0]} "
                f"programs, and only {most} can be resident"
            )
        return None

    def _nanoseconds(self, config: triton.Config) -> int:
        _say(f"timing {config}")
        _, turn = self._time(config, _FIRST_LAUNCHES)
        warm_up, timed = (
            max(1, min(int(milliseconds * 1e6 / max(turn, 1)), _MOST_LAUNCHES))
            for milliseconds in (self._plain.num_warmups or 25, self._plain.num_reps or 100)
        )
        self._time(config, warm_up)
        launch, _ = self._time(config, timed)
        _say(f"it takes {launch / 1000:.2f} us")
        return launch

    def _time(self, config: triton.Config, launches: int) -> tuple[int, int]:
        """The slowest rank's nanoseconds: for the median launch, and for a turn of this loop."""
        with self._ranks.deferring():
            cache = driver.active.get_empty_cache_for_benchmark()
            events = [
                [self._gpu.Event(enable_timing=True) for _ in range(2)] for _ in range(launches)
            ]
        self._ranks.gather()

        # The peers make all of these launches, so a hook that fails must not end the loop. Hooks
        # may write to symmetric memory, so barriers part them from the peers' kernels.
        for start, end in events:
            with self._ranks.deferring():
                self._before(config)
            driver.active.clear_cache(cache)  # it also lets the host get ahead of the GPU
            self._meet()
            start.record()
            self._launch(config, self._keywords["grid"])
            end.record()
            self._meet()
            with self._ranks.deferring():
                self._after(config, None)

        launch = turn = 0.0
        with self._ranks.deferring():
            self._gpu.synchronize()
            self._comm.check()  # a kernel whose calls are refused would seem the fastest
            launch = statistics.median(start.elapsed_time(end) for start, end in events)
            turn = events[0][0].elapsed_time(events[-1][1]) / launches
        launch_times, turn_times = self._ranks.gather(int(launch * 1e6), int(turn * 1e6))
        return max(launch_times), max(turn_times)

    def _before(self, config: triton.Config) -> None:
        named = self._named | config.all_kwargs()
        if config.pre_hook:
            config.pre_hook(named)
        self._plain.pre_hook(named)

    def _after(self, config: triton.Config, exception: Exception | None) -> None:
        self._plain.post_hook(self._named | config.all_kwargs(), exception=exception)

    def _launch(self, config: triton.Config, grid: Any) -> Any:
        keywords = self._keywords | {"grid": grid}
        return self._plain.fn.run(*self._arguments, **keywords, **config.all_kwargs())

    def _meet(self) -> None:
        self._comm.stream_barrier(self._stream, fence=self._comm._strongest_fence)


def _meets_whole_grid(kernel: Any) -> bool:
    """Whether it waits at a grid barrier for its own programs."""
    arrives, waits, syncs = (
        f'"muster_grid_{step}"' in kernel.asm["ttir"] for step in ("arrive", "wait", "sync")
    )
    return syncs or (arrives and waits)


def _say(news: str) -> None:
    if triton.knobs.autotuning.print:
        print(f"muster: autotuning: {news}")
