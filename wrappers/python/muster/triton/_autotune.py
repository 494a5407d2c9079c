"""Triton's autotuner times each rank alone, so ranks launch unequally often. This one does not."""

import functools
import hashlib
import inspect
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import triton
from triton.runtime import driver
from triton.runtime.cache import get_cache_manager
from triton.runtime.jit import JITFunction, KernelInterface

from muster._buffer import Position
from muster._comm import BY_DEVICE_HANDLE, Comm
from muster._errors import InvalidArgumentError
from muster.triton._ranks import Ranks
from muster.triton._trials import Trials

_CHOICE_FILE = "muster.autotune"


def autotune(
    configs: Sequence[triton.Config],
    key: Sequence[str],
    *arguments: Any,
    check_keys: bool = True,
    **options: Any,
) -> Callable[[Any], "Autotuner"]:
    """`triton.autotune` for Muster kernels: all ranks make the same launches and the same choice.

    A launch is collective over the Comm whose `device_handle`, or whose named barriers', is among
    its arguments. Tuning waits for the GPU, uses stream barrier 0, and raises what `Comm.check`
    does. It skips a config that does not compile or fit on some rank. Hooks, `reset_to_zero` and
    `restore_value` see a `Position` as its tensor.

    Args:
        check_keys: Compare the ranks' keys before each launch, which makes their hosts meet. If it
            is off, unequal keys can hang or give wrong results. A graph's replay compares nothing.
        options: Those of `triton.autotune`, but for `do_bench` and `use_cuda_graph`.
    """
    decorate = triton.autotune(configs, key, *arguments, **options)
    given = inspect.signature(triton.autotune).bind(configs, key, *arguments, **options).arguments
    for name in ("do_bench", "use_cuda_graph"):
        if given.get(name):
            raise InvalidArgumentError(
                f"{name} would let each rank decide how often to launch: leave it out"
            )
    return lambda kernel: Autotuner(functools.partial(decorate, kernel), check_keys)


class Autotuner(KernelInterface):
    """A kernel under `autotune`. `best_config` is that of the latest launch."""

    def __init__(self, make_plain: Callable[[], Any], check_keys: bool) -> None:
        self._make_plain, self._check_keys = make_plain, check_keys
        plain = make_plain()
        self.fn, self.arg_names = plain.fn, plain.arg_names
        self.configs, self.keys = plain.configs, plain.keys
        self.best_config: triton.Config | None = None
        self._name = plain.base_fn.__name__
        self._choices: weakref.WeakKeyDictionary[Comm, dict[str, triton.Config]]
        self._choices = weakref.WeakKeyDictionary()
        if unknown := {*plain.keys, *plain.reset_to_zero, *plain.restore_value} - {*self.arg_names}:
            raise InvalidArgumentError(f"{self._name} has no argument named {min(unknown)!r}")

    def run(self, *arguments: Any, **keywords: Any) -> Any:
        if keywords["warmup"]:  # from a decorator above this one
            del keywords["warmup"]
            return self.warmup(*arguments, **keywords)
        named = {
            name: value.tensor if isinstance(value, Position) else value
            for name, value in [*zip(self.arg_names, arguments, strict=False), *keywords.items()]
        }
        config = self.configs[0]
        if len(self.configs) > 1:
            config = self._choose(arguments, keywords, named)
        self.best_config = config
        if config.pre_hook:
            config.pre_hook(named | config.all_kwargs())
        return self.fn.run(*arguments, **keywords, **config.all_kwargs())

    def warmup(self, *arguments: Any, **keywords: Any) -> Any:
        """Compiles every config, and launches none. Not collective."""
        return self._make_plain().warmup(*arguments, **keywords)

    def _choose(
        self, arguments: Sequence[Any], keywords: dict[str, Any], named: dict[str, Any]
    ) -> triton.Config:
        comm, key = self._comm_among(named), self._key(named)
        choices = self._choices.setdefault(comm, {})
        if key in choices and not self._check_keys:
            return choices[key]
        ranks = Ranks(comm, f"autotune {self._name}")
        if ranks.agree("the kernel and its key", key, key in choices):
            return choices[key]

        plain, configs, saved, place = self._make_plain(), [], None, -1
        with ranks.deferring():
            plain.nargs = {name: named[name] for name in self.arg_names[: len(arguments)]}
            configs = list(plain.prune_configs(keywords))
            if plain.cache_results:
                saved = self._disk_cache(comm, key, configs)
                place = (
                    int(Path(file).read_text()) if (file := saved.get_file(_CHOICE_FILE)) else -1
                )
        agreed = ranks.agree("the configs", str([str(config) for config in configs]), place)

        trials = Trials(ranks, plain, arguments, keywords, named)
        usable = trials.usable(configs)
        if agreed is not None and agreed >= 0 and configs[agreed] in usable:
            usable = [configs[agreed]]
        choices[key] = best = trials.fastest(usable)
        if saved is not None:
            with ranks.deferring():
                saved.put(str(configs.index(best)), _CHOICE_FILE, binary=False)
            ranks.gather()
        return best

    def _comm_among(self, named: dict[str, Any]) -> Comm:
        numbers = (value for value in named.values() if isinstance(value, int))
        comms = {comm for number in numbers if (comm := BY_DEVICE_HANDLE.get(number))}
        if len(comms) != 1:
            raise InvalidArgumentError(
                f"cannot autotune {self._name}: its arguments must have the device_handle of one "
                f"open Comm, and have those of {len(comms)}"
            )
        return comms.pop()

    def _key(self, named: dict[str, Any]) -> str:
        """As in Triton, the types of the tensors are part of it."""
        terms = [f"{name}={named[name]}" for name in self.keys if name in named]
        terms += [str(named[n].dtype) for n in self.arg_names if hasattr(named.get(n), "dtype")]
        return f"{self._name}({', '.join(terms)})"

    def _disk_cache(self, comm: Comm, key: str, configs: Sequence[triton.Config]) -> Any:
        kernel = self.fn
        while not isinstance(kernel, JITFunction):
            kernel = kernel.fn
        machine = (triton.__version__, driver.active.get_current_target(), comm.size, comm.lsa_size)
        text = str([*machine, kernel.cache_key, key, *map(str, configs)])
        return get_cache_manager(hashlib.sha256(text.encode()).hexdigest())
