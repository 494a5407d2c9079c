"""The functions of muster_device.h, read from the header that was installed with the bitcode."""

import re
from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

from muster import _files


class Function(NamedTuple):
    """Types are named as NumPy, Triton and Numba all name them, such as "uint64"."""

    symbol: str
    parameters: dict[str, str]
    result: str | None


def functions() -> list[Function]:
    text = "".join(
        _files.find(name).read_text() for name in ("muster/constants.h", "muster_device.h")
    )
    text = re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)
    aliases: dict[str, str] = {
        alias: base for base, alias in re.findall(r"typedef (\w+) (\w+);", text)
    }

    def resolve(c_type: str) -> str:
        return aliases.get(c_type, c_type).removesuffix("_t")

    return [
        Function(
            symbol,
            {name: resolve(c_type) for c_type, name in re.findall(r"(\w+)\s+(\w+)", parameters)},
            None if result == "void" else resolve(result),
        )
        for result, symbol, parameters in re.findall(
            r"^MUSTER_DEVICE_API\s+(\w+)\s+(\w+)\(([^)]*)\);", text, flags=re.MULTILINE
        )
    ]


def declare_all(name: str, declare: Callable[[Function], object]) -> ModuleType:
    """A module with one compiler's declaration of each function, less the `muster_` prefix."""
    module = ModuleType(name, "The functions of muster_device.h.")
    for function in functions():
        setattr(module, function.symbol.removeprefix("muster_"), declare(function))
    return module
