"""What a kernel compiler gives this package. A mistake in a kernel raises its `TypingError`."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

_Decorated = TypeVar("_Decorated")

TypingError: type[Exception]
abi: ModuleType
"""Each function of muster_device.h, less the `muster_` prefix."""

# Types, which convert as in C when they are called.
int32: Any
int64: Any
uint32: Any
uint64: Any

# ---- Definitions ---------------------------------------------------------------------------------

class DeviceOnly:
    """The base of device classes."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None: ...

def device_class(cls: _Decorated) -> _Decorated:
    """Its fields are its annotations, and its constructor is the static method `_create`."""

def device_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """As in a device class's methods, arguments must be of the kinds that are annotated."""

def branching(function: _Decorated) -> _Decorated:
    """Needed where an `if` depends on a value in the kernel. The only `return` comes last."""

def specialised(choose: Callable[..., Callable[..., Any]]) -> Callable[..., Any]:
    """A function whose body `choose` returns. It may ask the questions below of the arguments."""

def address_of(name: str, dtypes: tuple[Any, ...]) -> Callable[[Any], Any]:
    """A function from the argument `name`, a contiguous array, to its generic address."""

# ---- Questions at compile time -------------------------------------------------------------------

def is_none(argument: Any) -> bool: ...
def is_signed(integer: Any) -> bool: ...
def class_of(argument: Any) -> Any: ...
def packet_layout(dtype: Any) -> tuple[Any, int, int]:
    """The type of a packet's elements, their number, and the bits in each."""

# ---- In kernels ----------------------------------------------------------------------------------

def make(cls: type, fields: tuple[Any, ...]) -> Any:
    """An instance of a device class, with its fields in the order of declaration."""

def cell(value: Any) -> Any:
    """A field whose `[0]` can change."""

def select(condition: Any, if_true: Any, if_false: Any) -> Any: ...
def length(array: Any) -> Any: ...
def pointer(address: Any, dtype: Any) -> Any: ...
def flag_address(flag: Any) -> Any: ...
def size_in_bytes(count: Any, dtype: Any, same_dtype: Any) -> Any: ...
def spill(value: Any, dtype: Any) -> Any:
    """The address of a local copy of `value`, as a packet."""
