"""Python classes as values inside the CuTe DSL's kernels, which run as they are traced."""

import functools
import inspect
import operator
from collections.abc import Callable
from types import NoneType
from typing import Any, ClassVar, TypeVar, get_args

import cutlass
from cutlass import cute
from cutlass._mlir import ir

from muster._mix_ups import warn_of_mix_up

_Class = TypeVar("_Class", bound=type["DeviceOnly"])
_HANDLES = ("comm", "window")


def kind_of(value: Any) -> str:
    """For a message."""
    return (
        str(value) if isinstance(value, type | cute.Pointer | cute.Tensor) else type(value).__name__
    )


def require_kernel(name: str) -> None:
    if ir.Context.current is None:
        raise TypeError(f"{name} can be used only inside a @cute.kernel function")


def integer(name: str, argument: Any) -> Any:
    """The argument as Python's integer, or as one of the DSL's with 64 bits."""
    warn_of_mix_up(name, type(argument))
    value = cutlass.as_numeric(argument) if isinstance(argument, ir.Value) else argument
    if isinstance(value, cutlass.Integer):
        # The DSL makes an Int32 of a Python integer whose parameter has no annotation.
        if name in _HANDLES and value.width != 64:
            raise TypeError(f"'{name}' has only {value.width} bits: declare it a cutlass.Uint64")
        # Unlike C, the DSL would take a negative Int32 to a Uint64 by filling in zeros.
        return cutlass.Int64(value) if value.signed else cutlass.Uint64(value)
    if isinstance(value, cutlass.Numeric) or not hasattr(value, "__index__"):
        raise TypeError(f"'{name}' must be an integer, not {kind_of(value)}")
    return int(operator.index(value))


def _checked(name: str, annotation: Any, argument: Any) -> Any:
    if NoneType in get_args(annotation) and argument is not None:
        annotation = get_args(annotation)[0]
    if annotation is int:
        return integer(name, argument)
    if DeviceOnly in getattr(annotation, "__mro__", ()) and not isinstance(argument, annotation):
        raise TypeError(f"'{name}' must be a {annotation.__name__}, not {kind_of(argument)}")
    return argument


def device_function(function: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        require_kernel(function.__qualname__.removesuffix("._create"))
        bound = signature.bind(*arguments, **keywords)
        for name, argument in bound.arguments.items():
            bound.arguments[name] = _checked(name, signature.parameters[name].annotation, argument)
        return function(*bound.args, **bound.kwargs)

    return call


def device_class(cls: _Class) -> _Class:
    bases = cls.__mro__[::-1][2:]
    cls._fields = tuple(name for base in bases for name in inspect.get_annotations(base))
    for name, method in inspect.getmembers(cls, inspect.isfunction):
        if name == "_create" or not name.startswith("_"):
            is_static = isinstance(inspect.getattr_static(cls, name), staticmethod)
            checked = device_function(method)
            setattr(cls, name, staticmethod(checked) if is_static else checked)
    return cls


def make(cls: type["DeviceOnly"], fields: Any) -> Any:
    instance = object.__new__(cls)
    vars(instance).update(zip(cls._fields, fields, strict=True))
    return instance


def _values_in(field: Any) -> list[Any]:
    """A field that holds a type has none."""
    return [] if isinstance(field, type | tuple) else list(cutlass.extract_mlir_values(field))


class DeviceOnly:
    """Its two MLIR methods let the DSL carry an instance through loops and branches."""

    _fields: ClassVar[tuple[str, ...]]
    _create: ClassVar[Callable[..., Any]]

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        return cls._create(*arguments, **keywords)

    def __extract_mlir_values__(self) -> list[Any]:
        return [value for name in self._fields for value in _values_in(getattr(self, name))]

    def __new_from_mlir_values__(self, values: list[Any]) -> Any:
        fields = []
        for field in (getattr(self, name) for name in self._fields):
            count = len(_values_in(field))
            own, values = values[:count], values[count:]
            fields.append(cutlass.new_from_mlir_values(field, own) if own else field)
        return make(type(self), fields)

    def __bool__(self) -> bool:
        raise TypeError(f"a {type(self).__name__} is no condition: call a method, such as ok()")
