"""Python objects as Triton values."""

import copy
from typing import Any, TypeVar

import triton.language as tl
from triton.language.core import base_type, base_value

_Self = TypeVar("_Self", bound="Value")


class Value(base_value):
    """An object whose attributes are Triton values, so loops carry it and functions take it."""

    __triton_builtin__ = True

    @property
    def type(self) -> "_ValueType":
        return _ValueType(type(self), {name: field.type for name, field in vars(self).items()})

    def _flatten_ir(self, handles: list[Any]) -> None:
        for field in vars(self).values():
            field._flatten_ir(handles)

    def _set_name(self, builder: Any, name: str) -> None:
        """Triton names values for debuggers. The attributes are private, so they go unnamed."""

    def _replace(self: _Self, **fields: tl.tensor) -> _Self:
        changed = copy.copy(self)
        changed.__dict__.update(fields)
        return changed


class _ValueType(base_type):
    def __init__(self, cls: type[Value], fields: dict[str, Any]) -> None:
        self.cls = cls
        self.fields = fields

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ValueType) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.mangle())

    def __repr__(self) -> str:
        return self.cls.__name__

    def mangle(self) -> str:
        return "_".join([self.cls.__name__, *(field.mangle() for field in self.fields.values())])

    def _flatten_ir_types(self, builder: Any, out: list[Any]) -> None:
        for field in self.fields.values():
            field._flatten_ir_types(builder, out)

    def _unflatten_ir(self, handles: list[Any], cursor: int) -> tuple[Value, int]:
        value = self.cls.__new__(self.cls)
        for name, field in self.fields.items():
            value.__dict__[name], cursor = field._unflatten_ir(handles, cursor)
        return value, cursor
