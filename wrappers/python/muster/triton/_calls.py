"""Calls into the bitcode."""

import hashlib
from pathlib import Path
from typing import Any

import triton.language as tl
from triton.language.core import builtin

from muster import _device_abi, _files
from muster._arguments import with_no_negative_timeout
from muster._mix_ups import warn_of_mix_up

Scalar = Any
"""A Python integer, a `tl.constexpr`, or an integer tensor with no dimensions."""

# Triton's cache sees the name and the contents of a library, but not the code of a builtin.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
_LIBRARY = "muster_" + hashlib.sha256(_SOURCES).hexdigest()[:8]
_BITCODE = str(_files.bitcode())

# These change nothing, and their results depend on their arguments alone. The pipeliner may make
# such a call early, to find a load's address. Any other call there crashes Triton 3.6.
_PURE = frozenset(
    "muster_" + name
    for name in (
        *("coop_cta", "barriers", "gin_contexts", "local_pointer", "peer_pointer"),
        *("team_rank", "team_size", "team_world_rank", "team_lsa_rank"),
        *("session_status", "session_in_round", "status_code", "status_late_rank"),
        *("flag_set", "tile_flags_valid", "tile_flags_epoch"),
    )
)


def extern_libs() -> dict[str, str]:
    """The launch option that links Muster into a kernel."""
    return {_LIBRARY: _BITCODE}


def scalar(name: str, value: Scalar, type_name: str, semantic: Any) -> tl.tensor:
    """Triton would call once for each element of a tensor, and call a wrong type indirectly."""
    dtype = getattr(tl, type_name)
    value = value.value if isinstance(value, tl.constexpr) else value
    if isinstance(value, int):
        warn_of_mix_up(name, type(value))
        value = with_no_negative_timeout(name, value)
        if not dtype.get_int_min_value() <= value <= dtype.get_int_max_value():
            raise ValueError(f"'{name}' is {value}, which does not fit in {type_name}")
        return semantic.scalar_constant(int(value), dtype)
    if not isinstance(value, tl.tensor):
        raise TypeError(f"'{name}' must be an integer, not {value!r}")
    if value.type.is_block():
        raise TypeError(
            f"'{name}' must be a scalar, not a tensor of shape "
            f"{list(value.type.get_block_shapes())}: the whole program makes one call"
        )
    if not value.dtype.is_int():
        raise TypeError(f"'{name}' must be an integer, not {value.dtype}")
    return semantic.cast(value, dtype)


def _declare(function: _device_abi.Function) -> Any:
    def emit(*arguments: Scalar, _semantic: Any = None) -> tl.tensor:
        builder = _semantic.builder
        if _BITCODE not in dict(builder.options.extern_libs).values():
            raise RuntimeError("launch this kernel with extern_libs=muster.triton.extern_libs()")
        if builder.options.num_ctas != 1:
            raise ValueError("Muster needs num_ctas=1: each CTA of a program would arrive")
        if function.result is None:
            raise TypeError(f"Triton cannot call {function.symbol}, which returns nothing")
        if len(arguments) != len(function.parameters):
            raise TypeError(f"{function.symbol} takes ({', '.join(function.parameters)})")
        handles = [
            scalar(name, value, type_name, _semantic).handle
            for (name, type_name), value in zip(function.parameters.items(), arguments, strict=True)
        ]
        result = getattr(tl, function.result)
        handle = builder.create_extern_elementwise(
            "", "", function.symbol, handles, result.to_ir(builder), function.symbol in _PURE
        )
        return tl.tensor(handle, result)

    return builtin(emit)


abi = _device_abi.declare_all(f"{__package__}.abi", _declare)
"""Each function of muster_device.h, less the `muster_` prefix."""


def call(semantic: Any, name: str, *arguments: Scalar) -> tl.tensor:
    return getattr(abi, name)(*arguments, _semantic=semantic)
