"""Python classes as values inside Numba's CUDA kernels, which have no jitclass."""

import functools
import inspect
from collections.abc import Callable
from types import NoneType
from typing import Any, ClassVar, TypeVar, get_args

from numba.cuda import cgutils, types
from numba.cuda.core.errors import NumbaWarning, TypingError
from numba.cuda.datamodel.models import IntegerModel
from numba.cuda.extending import (
    infer_getattr,
    intrinsic,
    lower_getattr,
    make_attribute_wrapper,
    models,
    overload,
    overload_method,
    register_model,
)
from numba.cuda.typing.templates import AttributeTemplate

from muster._mix_ups import warn_of_mix_up
from muster._types import DeclaredHierarchy, DeclaredTeam

_Class = TypeVar("_Class", bound=type)
_TYPES: dict[type, type["_ObjectType"]] = {}
_OPTIONS = {"forceinline": True}


class _ObjectType(types.Type):
    cls: ClassVar[type]
    names: ClassVar[tuple[str, ...]]

    def __init__(self, fields: tuple[Any, ...]) -> None:
        self.fields = fields
        super().__init__(f"muster.{self.cls.__name__}({', '.join(map(str, fields))})")


def _member(field: str) -> str:
    """Numba's structs hide names that start with an underscore."""
    return field.lstrip("_")


class _ObjectModel(models.StructModel):
    def __init__(self, manager: Any, object_type: _ObjectType) -> None:
        members = zip(object_type.names, object_type.fields, strict=True)
        super().__init__(manager, object_type, [(_member(name), field) for name, field in members])

    def as_return(self, builder: Any, value: Any) -> Any:
        has_cell = any(isinstance(field, types.EphemeralPointer) for field in self.fe_type.fields)
        # Numba also compiles a constructor on its own, though every call of it is inlined.
        if has_cell and f"{self.fe_type.cls.__name__}7_create" not in builder.function.name:
            raise TypingError(
                f"a {self.fe_type.cls.__name__} cannot leave the function that opened it: open it "
                "in the caller, and pass it down"
            )
        return super().as_return(builder, value)


@intrinsic
def make(_context: Any, constructor: Any, fields: Any) -> Any:
    """`make(Class, (field, ...))` is an instance, with its fields in the order of declaration."""
    object_type = _TYPES[constructor.typing_key](tuple(fields))

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        values = cgutils.unpack_tuple(builder, arguments[1])
        return cgutils.make_anonymous_struct(builder, values, context.get_value_type(object_type))

    return object_type(constructor, fields), generate


@intrinsic
def cell(_context: Any, value: Any) -> Any:
    """A field that can change: a pointer to a local variable, which the optimiser removes."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    return types.EphemeralPointer(value)(value), generate


class _DeclaredLiteral(types.IntegerLiteral):
    """A constant integer that keeps its kind. An enum's type would not do all that this does."""

    @property
    def key(self) -> Any:
        return type(self.literal_value), self.literal_value


register_model(_DeclaredLiteral)(IntegerModel)
types.Literal.ctor_map.update({DeclaredTeam: _DeclaredLiteral, DeclaredHierarchy: _DeclaredLiteral})


def _takes_declared(function: Callable[..., Any]) -> bool:
    """Only these ask to see constants, because Numba then compiles them again for each one."""
    return not inspect.signature(function).parameters.keys().isdisjoint({"team", "hierarchy"})


def is_none(argument: Any) -> bool:
    """Whether this is the type of an argument that is None, given or by default."""
    return isinstance(argument, types.NoneType | types.Omitted)


def _check(name: str, annotation: Any, argument: Any) -> None:
    if not isinstance(argument, types.Type) or isinstance(argument, types.Omitted):
        return
    # Numba gives a warning of its own class the kernel's file and line.
    if isinstance(argument, types.IntEnumMember):
        warn_of_mix_up(name, argument.instance_class, NumbaWarning)
    if isinstance(argument, _DeclaredLiteral):
        warn_of_mix_up(name, type(argument.literal_value), NumbaWarning)
    if NoneType in get_args(annotation) and not is_none(argument):
        annotation = get_args(annotation)[0]
    if annotation is int and not isinstance(argument, types.Integer | types.IntEnumMember):
        raise TypingError(f"'{name}' must be an integer, not {argument}")
    if annotation in _TYPES and not issubclass(getattr(argument, "cls", object), annotation):
        raise TypingError(f"'{name}' must be a {annotation.__name__}, not {argument}")


def _selector(function: Callable[..., Any]) -> Callable[..., Any]:
    """What Numba's overloads take: from the types of a call to the function to compile."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def select(*arguments: Any, **keywords: Any) -> Callable[..., Any]:
        for name, argument in signature.bind(*arguments, **keywords).arguments.items():
            _check(name, signature.parameters[name].annotation, argument)
        return function

    return select


def device_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a function callable in kernels."""
    literals = _takes_declared(function)
    overload(function, jit_options=_OPTIONS, prefer_literal=literals)(_selector(function))
    return function


def specialised(choose: Callable[..., Callable[..., Any]]) -> Callable[..., Any]:
    """A function for kernels, whose body `choose` returns, given the types of the arguments."""

    def function(*_arguments: Any) -> None:
        raise TypeError(f"{choose.__name__} can be used only inside a @cuda.jit function")

    overload(function, jit_options=_OPTIONS)(choose)
    return function


def _add_static_method(cls: type, name: str, method: Callable[..., Any]) -> None:
    """In a kernel, a class that has a constructor is a function."""

    class Attribute(AttributeTemplate):
        key = types.Function

        def generic_resolve(self, function: Any, attribute: str) -> Any:
            ours = attribute == name and function.typing_key is cls
            return self.context.resolve_value_type(method) if ours else None

    def lower(context: Any, *_: Any) -> Any:
        return context.get_dummy_value()

    device_function(method)
    infer_getattr(Attribute)
    lower_getattr(types.Function, name)(lower)


def device_class(cls: _Class) -> _Class:
    """Makes a class usable in kernels.

    Its fields are its annotations, its constructor is the static method `_create`, and its public
    methods are compiled as device functions. On the host, calling the class is an error.
    """
    names = tuple(name for base in cls.__mro__[::-1] for name in inspect.get_annotations(base))
    object_type = type(f"{cls.__name__}Type", (_ObjectType,), {"cls": cls, "names": names})
    _TYPES[cls] = object_type
    register_model(object_type)(_ObjectModel)
    for name in names:
        make_attribute_wrapper(object_type, _member(name), name)
    for name, method in inspect.getmembers(cls, inspect.isfunction):
        if name == "_create":
            # Inlined before lowering, so that a cell lies in the caller's frame.
            overload(cls, inline="always", prefer_literal=_takes_declared(method))(
                _selector(method)
            )
        elif isinstance(inspect.getattr_static(cls, name), staticmethod):
            _add_static_method(cls, name, method)
        elif not name.startswith("_"):
            overload_method(object_type, name, jit_options=_OPTIONS)(_selector(method))
    return cls


class DeviceOnly:
    """The base of device classes."""

    def __init__(self, *_arguments: Any, **_keywords: Any) -> None:
        raise TypeError(f"{type(self).__name__} can be used only inside a @cuda.jit function")
