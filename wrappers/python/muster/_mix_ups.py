"""Warns of a constant in another kind's place, such as a Team that is passed as a hierarchy."""

import inspect
import itertools
import traceback
import warnings

from muster._constant import Constant, Declared
from muster._generated.constants import (
    Algorithm,
    Cue,
    Fence,
    FlagRole,
    GinConnections,
    GinContext,
    Hierarchy,
    Op,
    Order,
    Team,
)

# By the name of a parameter or a setting. The others take plain numbers.
_KINDS: dict[str, type[Constant]] = {
    "algorithm": Algorithm,
    "context": GinContext,
    "cue": Cue,
    "fence": Fence,
    "gin": GinConnections,
    "hierarchy": Hierarchy,
    "inner": Team,
    "op": Op,
    "order": Order,
    "outer": Team,
    "role": FlagRole,
    "team": Team,
}
# These carry the caller's own data, which may be anything.
_DATA = ("least", "tag", "value")
_PACKAGES = ("muster", "muster.triton")


def warn_of_mix_up(name: str, given: type, category: type[Warning] = UserWarning) -> None:
    """`given` is the class of the argument for the parameter `name`."""
    given = given.kind if issubclass(given, Declared) else given
    wanted = _KINDS.get(name)
    if not issubclass(given, Constant) or given is wanted or name in _DATA:
        return
    kind = f"muster.{wanted.__name__}" if wanted else "number"
    modules = (frame.f_globals for frame, _ in traceback.walk_stack(inspect.currentframe()))
    ours = list(itertools.takewhile(lambda module: module.get("__package__") in _PACKAGES, modules))
    warnings.warn(
        f"'{name}' takes a {kind}, but was given a muster.{given.__name__}, of which only the "
        "number counts",
        category,
        stacklevel=len(ours) + 1,
    )
