"""The modules of muster._generated."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from headers import HANDLES, INTEGERS, Header, SizeOf, Type, UnsupportedError
from layout import listing


class _Enum(NamedTuple):
    prefix: str
    member: str
    """Any one, by which to find the C enum."""
    doc: str


_ENUMS = {
    "StatusCode": _Enum("STATUS", "OK", "How a call in a kernel ended."),
    "Order": _Enum(
        "ORDER",
        "ACQ_REL",
        "What a barrier promises about ordinary loads and stores, at system scope.",
    ),
    "Fence": _Enum(
        "FENCE", "ALL", "What a barrier promises about GIN operations. Combine with `|`."
    ),
    "Team": _Enum(
        "TEAM", "LSA", "A set of ranks, as seen from the calling rank. See also `declared_team`."
    ),
    "Hierarchy": _Enum(
        "HIERARCHY", "WORLD", "An inner team, joined by memory, and an outer team, joined by GIN."
    ),
    "GinContext": _Enum(
        "GIN_CONTEXT",
        "ALL",
        "In place of the number of the one context that a barrier's fences cover.",
    ),
    "FlagRole": _Enum("FLAG_ROLE", "BOTH", "What a launch does with a set of tile flags."),
    "Cue": _Enum("CUE", "MBARRIER", "How workers tell a helper warp that they have written."),
    "GinConnections": _Enum(
        "GIN", "FULL", "AUTOMATIC is none with one LSA team; otherwise the best that NCCL offers."
    ),
    "WaitKind": _Enum(
        "WAIT", "LSA", "For a SIGNAL, `Stall.team` is the GIN context and `Stall.index` the signal."
    ),
    "Refusal": _Enum("REFUSAL", "COOP", "Why a call in a kernel got `StatusCode.BAD_ARGUMENT`."),
    "Op": _Enum("OP", "SUM", "How an all-reduce combines the ranks' elements."),
    "Algorithm": _Enum("ALGORITHM", "ONE_SHOT", "How an all-reduce moves its data."),
}

_CTYPES = {
    **{name: f"c_{name.removesuffix('_t')}" for name in INTEGERS},
    **{name: f"c_{name}" for name in ("char", "double", "float", "int", "size_t")},
    **dict.fromkeys(HANDLES, "c_void_p"),
}


def constants_module(*headers: Header) -> Iterator[str]:
    yield "from muster._constant import Constant\n"
    numbers: dict[str, int | float] = {}
    for header in headers:
        numbers |= header.enumerators() | header.macros
    yield from (f"{name} = {value}" for name, value in numbers.items())

    enums = [enum for header in headers for enum in header.enums]
    for name, (word, member, doc) in _ENUMS.items():
        prefix = f"MUSTER_{word}_"
        constants = next(enum for enum in enums if prefix + member in enum)
        members = {constant.removeprefix(prefix): constant for constant in constants}
        members.pop("DECLARED", None)  # no member, but where the caller's own numbers start
        yield f'\n\nclass {name}(Constant):\n    """{doc}"""\n'
        yield from (f"    {short} = {constant}" for short, constant in members.items())


def device_module(device: Header) -> Iterator[str]:
    def name_of(given: Type) -> str:
        name = device.resolve(given).name
        return "None" if name == "void" else f'"{name.removesuffix("_t")}"'

    yield "# The result and the parameters of each. Types are named as Triton and Numba name them."
    yield "FUNCTIONS: dict[str, tuple[str | None, dict[str, str]]] = {"
    for symbol, (result, parameters) in device.functions.items():
        items = [f'"{name}": {name_of(kind)}' for name, kind in parameters.items()]
        yield f'    "{symbol}": (\n        {name_of(result)},'
        yield listing("{", items, "},", 8)
        yield "    ),"
    yield "}"


def _ctype(host: Header, given: Type) -> str:
    given = host.resolve(given)
    if given.length is not None:
        return f"{_ctype(host, replace(given, length=None))} * {given.length}"
    if given.name in host.structs and given.pointers < 2:
        return f"ctypes.POINTER({given.name})" if given.pointers else given.name
    if given.pointers:
        return "ctypes.c_char_p" if given == Type("char", 1, const=True) else "ctypes.c_void_p"
    if given.name == "void":
        return "None"
    if given.name not in _CTYPES:
        raise UnsupportedError(f"a header uses {given.name}, which is not in _CTYPES in {__file__}")
    return f"ctypes.{_CTYPES[given.name]}"


def _parameter(given: Type) -> Type:
    """An array stands for a pointer."""
    return replace(given, pointers=given.pointers + 1, length=None) if given.length else given


def host_module(host: Header) -> Iterator[str]:
    yield "import ctypes\nfrom typing import Any"
    for struct, fields in host.structs.items():
        yield f"\n\nclass {struct}(ctypes.Structure):\n    _fields_ = ("
        yield from (f'        ("{name}", {_ctype(host, kind)}),' for name, kind in fields.items())
        yield "    )"
        if struct in host.initializers:
            values = (
                f"{name}=ctypes.sizeof({value.name})"
                if isinstance(value, SizeOf)
                else f"{name}={value}"
                for name, value in host.initializers[struct].items()
                if value
            )
            yield f"\n\ndef {struct.removesuffix('_t')}_initializer() -> {struct}:"
            yield listing(f"return {struct}(", values, ")", 4)

    checked, plain = [], []
    for name, (result, parameters) in host.functions.items():
        types = [_ctype(host, _parameter(kind)) for kind in parameters.values()]
        if result == Type("muster_result_t"):
            checked.append(listing(f'"{name}": [', types, "],", 4))
        else:
            plain.append(listing(f'"{name}": [', [_ctype(host, result), *types], "],", 4))
    yield "\n\n# The parameters of the functions that return a muster_result_t."
    yield from ("CHECKED: dict[str, list[Any]] = {", *checked, "}")
    yield "\n# The result, then the parameters, of the others."
    yield from ("PLAIN: dict[str, list[Any]] = {", *plain, "}")
