"""Numba as the compiler of muster._sessions, whose compiler.pyi explains each name."""

from collections.abc import Callable
from typing import Any

from numba import cuda
from numba.cuda import cgutils, types
from numba.cuda.core.errors import TypingError
from numba.cuda.extending import intrinsic
from numba.cuda.types import int32, int64, uint32, uint64  # noqa: F401 (for muster._sessions)

from muster import _device_abi, _files
from muster._numba_class import (  # noqa: F401 (for muster._sessions)
    DeviceOnly,
    cell,
    device_class,
    device_function,
    is_none,
    make,
    specialised,
)

_LTO_IR = _files.lto_ir()
_LINK = cuda.Fatbin(_LTO_IR.read_bytes(), name=_LTO_IR.name)


def _declare(function: _device_abi.Function) -> Any:
    parameters = (getattr(types, name) for name in function.parameters.values())
    signature = getattr(types, function.result or "void")(*parameters)
    return cuda.declare_device(function.symbol, signature, link=_LINK, abi="c")


abi = _device_abi.declare_all("muster.numba.abi", _declare)


def branching(function: Callable[..., Any]) -> Callable[..., Any]:
    return function


def is_signed(integer: Any) -> Any:
    return getattr(integer, "dtype", integer).signed


def class_of(argument: Any) -> Any:
    return getattr(argument, "cls", object)


@device_function
def select(condition: Any, if_true: Any, if_false: Any) -> Any:
    return if_true if condition else if_false


@device_function
def length(array: Any) -> Any:
    return array.size


def address_of(name: str, dtypes: tuple[Any, ...]) -> Any:
    @intrinsic
    def address(_context: Any, array: Any) -> Any:
        if not isinstance(array, types.Array) or array.layout != "C" or array.dtype not in dtypes:
            wanted = " or ".join(map(str, dtypes))
            raise TypingError(f"'{name}' must be a contiguous array of {wanted}, not {array}")

        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            data = context.make_array(array)(context, builder, arguments[0]).data
            return builder.ptrtoint(data, context.get_value_type(uint64))

        return uint64(array), generate

    return address


@intrinsic
def flag_address(_context: Any, flag: Any) -> Any:
    if not isinstance(flag, types.CPointer) or flag.dtype not in (int32, uint32):
        raise TypingError(f"'flag' must be a Symmetric's pointer to a 32-bit integer, not {flag}")

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(arguments[0], context.get_value_type(uint64))

    return uint64(flag), generate


@intrinsic
def pointer(_context: Any, address: Any, dtype: Any) -> Any:
    if not isinstance(dtype, types.NumberClass):
        raise TypingError(f"'dtype' must be a type such as numpy.float32, not {dtype}")
    result = types.CPointer(dtype.instance_type)

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(result))

    return result(uint64, dtype), generate


@intrinsic
def size_in_bytes(_context: Any, count: Any, dtype: Any, other_dtype: Any) -> Any:
    if dtype != other_dtype:
        raise TypingError(f"cannot copy {other_dtype.instance_type} to {dtype.instance_type}")

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        element_bytes = context.get_abi_sizeof(context.get_data_type(dtype.instance_type))
        return builder.mul(arguments[0], context.get_constant(uint64, element_bytes))

    return uint64(uint64, dtype, dtype), generate


def packet_layout(dtype: Any) -> tuple[Any, int, int]:
    whole = getattr(dtype, "instance_type", None)
    element, count = (whole.dtype, whole.count) if isinstance(whole, types.UniTuple) else (whole, 1)
    if not isinstance(element, types.Number):
        raise TypingError(
            f"'dtype' must be a type such as numpy.float32 or UniTuple(float32, 4), not {dtype}"
        )
    return element, count, element.bitwidth


@intrinsic
def spill(typing: Any, value: Any, dtype: Any) -> Any:
    packet = dtype.instance_type
    if typing.can_convert(value, packet) is None:
        raise TypingError(f"'value' must be a {packet}, not {value}")

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        copy = cgutils.alloca_once_value(
            builder, context.cast(builder, arguments[0], value, packet)
        )
        copy.align = 8
        return builder.ptrtoint(copy, context.get_value_type(uint64))

    return uint64(value, dtype), generate
