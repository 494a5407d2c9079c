"""The CuTe DSL as the compiler of muster._sessions, whose compiler.pyi explains each name."""

import hashlib
from collections.abc import Callable
from typing import Any

import cutlass
from cutlass import cute
from cutlass._mlir import ir
from cutlass._mlir.dialects import llvm

from muster import _device_abi, _files
from muster._cute_class import (  # noqa: F401 (for muster._sessions)
    DeviceOnly,
    device_class,
    device_function,
    integer,
    kind_of,
    make,
    require_kernel,
)

TypingError = TypeError
int32, int64, uint32, uint64 = cutlass.Int32, cutlass.Int64, cutlass.Uint32, cutlass.Uint64
branching = cute.jit
class_of = type
length = cute.size

_TYPES = {"int32": int32, "int64": int64, "uint32": uint32, "uint64": uint64}
_BITCODE = _files.bitcode()
_DIGEST = hashlib.sha256(_BITCODE.read_bytes()).hexdigest()


def _declare(function: _device_abi.Function) -> Callable[..., Any]:
    parameters = {name: _TYPES[kind] for name, kind in function.parameters.items()}
    result = _TYPES[function.result] if function.result else None
    foreign = cute.ffi(
        name=function.symbol,
        params_types=list(parameters.values()),
        return_type=result,
        source=cute.BitCode(str(_BITCODE)),
    )

    def call(*arguments: Any) -> Any:
        require_kernel(function.symbol)
        if len(arguments) != len(parameters):
            raise TypeError(f"{function.symbol} takes ({', '.join(parameters)})")
        converted = []
        for (name, kind), argument in zip(parameters.items(), arguments, strict=True):
            converted.append(kind(integer(name, argument)))
        value = foreign(*converted)
        if result is None:
            return None
        # The DSL's cache knows a library only by its path, which an upgrade does not change.
        value.owner.attributes["muster_bitcode"] = ir.StringAttr.get(_DIGEST)
        return result(value)

    return call


abi = _device_abi.declare_all("muster.cute.abi", _declare)


def specialised(choose: Callable[..., Callable[..., Any]]) -> Callable[..., Any]:
    return lambda *arguments: choose(*arguments)(*arguments)


def is_none(argument: Any) -> bool:
    return argument is None


def is_signed(integer: Any) -> Any:
    return integer < 0 if isinstance(integer, int) else integer.signed


def cell(value: Any) -> Any:
    """A tensor in registers, which the optimiser removes."""
    tensor = cute.make_rmem_tensor(1, type(value))
    tensor[0] = value
    return tensor


def select(condition: Any, if_true: Any, if_false: Any) -> Any:
    return type(if_true)(cutlass.select_(condition, if_true, if_false))


def _generic_address(place: Any) -> Any:
    own = place.llvm_ptr
    is_generic = llvm.PointerType(own.type).address_space == 0
    generic = own if is_generic else llvm.addrspacecast(llvm.PointerType.get(0), own)
    return uint64(llvm.ptrtoint(uint64.mlir_type, generic))


def _is_contiguous(tensor: Any) -> bool:
    """Whether its elements follow each other in row-major order, as far as the compiler knows."""
    shape, strides = cute.flatten_to_tuple(tensor.shape), cute.flatten_to_tuple(tensor.stride)
    span = 1
    for extent, stride in zip(shape[::-1], strides[::-1], strict=True):
        if not (cute.is_static(extent) and extent == 1):
            if not cute.is_static((stride, span)) or stride != span:
                return False
            span *= extent
    return True


def address_of(name: str, dtypes: tuple[Any, ...]) -> Callable[[Any], Any]:
    def address(array: Any) -> Any:
        if not (
            isinstance(array, cute.Tensor)
            and array.element_type in dtypes
            and _is_contiguous(array)
        ):
            wanted = " or ".join(map(str, dtypes))
            raise TypeError(
                f"'{name}' must be a contiguous, row-major tensor of {wanted}, not {kind_of(array)}"
            )
        return _generic_address(array.iterator)

    return address


def flag_address(flag: Any) -> Any:
    if not (
        isinstance(flag, cute.Pointer)
        and flag.dtype in (int32, uint32)
        and flag.memspace in (cutlass.AddressSpace.gmem, cutlass.AddressSpace.generic)
    ):
        raise TypeError(
            f"'flag' must point to a 32-bit integer in global memory, not be {kind_of(flag)}"
        )
    return uint64(flag.toint())


def _bits(dtype: Any) -> int:
    if not isinstance(dtype, type(cutlass.Numeric)) or dtype.width % 8:
        raise TypeError(
            f"'dtype' must be a type of whole bytes, such as cutlass.Float32, not {kind_of(dtype)}"
        )
    return int(dtype.width)


def pointer(address: Any, dtype: Any) -> Any:
    alignment = _bits(dtype) // 8
    return cute.make_ptr(dtype, address, cutlass.AddressSpace.gmem, assumed_align=alignment)


def size_in_bytes(count: Any, dtype: Any, same_dtype: Any) -> Any:
    if dtype is not same_dtype:
        raise TypeError(f"cannot copy {same_dtype} to {dtype}")
    return uint64(count) * uint64(_bits(dtype) // 8)


def packet_layout(dtype: Any) -> tuple[Any, int, int]:
    element, count = dtype if isinstance(dtype, tuple) else (dtype, 1)
    return element, count, _bits(element)


def spill(value: Any, dtype: Any) -> Any:
    element, count, _ = packet_layout(dtype)
    numbers = value if isinstance(value, tuple) else (value,)
    if len(numbers) != count:
        raise TypeError(f"'value' must have {count} numbers, not {len(numbers)}")
    copy = cute.make_rmem_tensor(count, element)
    for position, number in enumerate(numbers):
        copy[position] = element(number)
    return _generic_address(copy.iterator)
