"""What a C header of Muster's declares, read with the C preprocessor and pycparser."""

import operator
import subprocess
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from pycparser import CParser, c_ast, c_generator

INTEGERS = [f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)]
HANDLES = ["cudaStream_t", "ncclComm_t", "ncclWindow_t"]

# Stand-ins for other projects' headers, so that the result is the same on every machine.
_SYSTEM_HEADERS = {
    "stdint.h": [
        *(f"typedef int {name};" for name in INTEGERS),
        *(f"#define UINT{bits}_MAX {2**bits - 1}" for bits in (16, 32, 64)),
        *(f"#define INT{bits}_MAX {2 ** (bits - 1) - 1}" for bits in (16, 32, 64)),
    ],
    "stddef.h": ["typedef int size_t;", "#define NULL 0"],
    "nccl.h": [*(f"typedef void* {name};" for name in HANDLES), "#define NCCL_VERSION_CODE 0"],
}
_PROBE = "value_of_"
_UNARY: dict[str, Any] = {"-": operator.neg, "+": operator.pos}
_BINARY = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "|": operator.or_,
    "<<": operator.lshift,
}


class UnsupportedError(Exception):
    """A header holds something that has no translation."""


@dataclass(frozen=True)
class Type:
    name: str
    pointers: int = 0
    const: bool = False
    length: int | None = None
    """Of an array."""


class Function(NamedTuple):
    result: Type
    parameters: dict[str, Type]


class SizeOf(NamedTuple):
    name: str


@dataclass
class Header:
    """Each kind of declaration, in the order of the text, with those of Muster's includes."""

    enums: list[dict[str, int]] = field(default_factory=list)
    macros: dict[str, int | float] = field(default_factory=dict)
    aliases: dict[str, Type] = field(default_factory=dict)
    structs: dict[str, dict[str, Type]] = field(default_factory=dict)
    initializers: dict[str, dict[str, int | float | SizeOf]] = field(default_factory=dict)
    """By struct: MUSTER_CONFIG_INITIALIZER is muster_config_t's."""
    functions: dict[str, Function] = field(default_factory=dict)

    def enumerators(self) -> dict[str, int]:
        return {name: value for enum in self.enums for name, value in enum.items()}

    def without(self, included: "Header") -> "Header":
        """With none of the structs and functions of a header that this one includes."""
        return replace(
            self,
            structs={k: v for k, v in self.structs.items() if k not in included.structs},
            functions={k: v for k, v in self.functions.items() if k not in included.functions},
        )

    def resolve(self, given: Type) -> Type:
        """With no typedef of Muster's left, except a struct's."""
        while (target := self.aliases.get(given.name)) and target.name != given.name:
            given = replace(given, name=target.name, pointers=given.pointers + target.pointers)
        return given


def _unsupported(node: Any) -> UnsupportedError:
    text = c_generator.CGenerator().visit(node)
    return UnsupportedError(f"{node.coord}: cannot translate {text}")


class _Reader:
    def __init__(self) -> None:
        self.header = Header()

    def declaration(self, node: Any) -> None:
        name, kind = node.name or "", node.type
        if name.startswith(_PROBE):
            self.macro(name.removeprefix(_PROBE), node.init)
        elif not Path(node.coord.file).is_absolute():  # as the stand-ins' paths are
            if isinstance(node, c_ast.Typedef):
                self.typedef(name, kind)
            elif isinstance(kind, c_ast.FuncDecl):
                parameters = kind.args.params if kind.args else []
                self.header.functions[name] = Function(self.type(kind.type), self.named(parameters))
            elif isinstance(kind, c_ast.Enum):
                self.enum(kind)
            else:
                raise _unsupported(node)

    def typedef(self, name: str, kind: Any) -> None:
        if isinstance(kind.type, c_ast.Enum):
            self.enum(kind.type)
            self.header.aliases[name] = Type("int")
        elif isinstance(kind.type, c_ast.Struct) and kind.type.decls:
            self.header.structs[name] = self.named(kind.type.decls)
        else:
            self.header.aliases[name] = self.type(kind)

    def enum(self, node: Any) -> None:
        self.header.enums.append(members := {})
        value = -1
        for member in node.values.enumerators:
            value = self.value(member.value) if member.value else value + 1
            members[member.name] = value

    def macro(self, name: str, node: Any) -> None:
        if not isinstance(node, c_ast.InitList):
            self.header.macros[name] = self.value(node)
            return
        struct = name.removesuffix("_INITIALIZER").lower() + "_t"
        if struct not in self.header.structs:
            raise UnsupportedError(f"{name} is a list of values, but there is no struct {struct}")
        values = zip(self.header.structs[struct], map(self.value, node.exprs), strict=False)
        self.header.initializers[struct] = dict(values)

    def named(self, declarations: list[Any]) -> dict[str, Type]:
        """A function's parameters, or a struct's fields."""
        types = {}
        for node in declarations:
            if getattr(node, "name", None) and not getattr(node, "bitsize", None):
                types[node.name] = self.type(node.type)
            elif not isinstance(node, c_ast.Typename) or self.type(node.type) != Type("void"):
                raise _unsupported(node)
        return types

    def type(self, node: Any) -> Type:
        match node:
            case c_ast.TypeDecl(type=c_ast.IdentifierType(names=names)):
                return Type(" ".join(names), const="const" in node.quals)
            case c_ast.TypeDecl(type=c_ast.Struct(decls=None)) | c_ast.FuncDecl():
                return Type("void")  # known only by its address
            case c_ast.PtrDecl():
                target = self.type(node.type)
                return replace(target, pointers=target.pointers + 1)
            case c_ast.ArrayDecl() if node.dim and not isinstance(node.type, c_ast.ArrayDecl):
                return replace(self.type(node.type), length=self.value(node.dim))
        raise _unsupported(node)

    def value(self, node: Any) -> Any:
        match node:
            case c_ast.Constant(type="double"):
                return float(node.value)
            case c_ast.Constant() if node.type.endswith("int"):
                digits = node.value.rstrip("uUlL")
                return int(digits, 8 if digits.startswith("0") and digits.isdigit() else 0)
            case c_ast.ID() if node.name in self.header.enumerators():
                return self.header.enumerators()[node.name]
            case c_ast.UnaryOp(op="sizeof", expr=c_ast.Typename()):
                return SizeOf(self.type(node.expr.type).name)
            case c_ast.UnaryOp() if node.op in _UNARY:
                return _UNARY[node.op](self.value(node.expr))
            case c_ast.BinaryOp() if node.op in _BINARY:
                return _BINARY[node.op](self.value(node.left), self.value(node.right))
            case c_ast.InitList() if not any(map(self.value, node.exprs)):
                return 0
        raise _unsupported(node)


def read(root: Path, path: str) -> Header:
    """`path` is relative to `root`, the top of the source tree."""
    with tempfile.TemporaryDirectory() as system:
        for name, lines in _SYSTEM_HEADERS.items():
            Path(system, name).write_text("\n".join(["#pragma once", *lines, ""]))

        def preprocess(text: str, *options: str) -> str:
            command = ["cpp", "-undef", "-nostdinc", "-Iinclude", f"-I{system}", *options]
            command += ["-D__attribute__(x)=", f"-include{path}"]
            return subprocess.check_output(command, input=text, text=True, cwd=root)

        # A macro leaves no trace in the parse tree, so each becomes the value of a variable.
        definitions = (line.split(maxsplit=2) for line in preprocess("", "-dM").splitlines())
        macros = sorted(
            name
            for _, name, *body in definitions
            if body and name.startswith("MUSTER_") and not name.endswith((")", "_API"))
        )
        text = preprocess("".join(f"int {_PROBE}{name} = {name};\n" for name in macros))

    reader = _Reader()
    for node in CParser().parse(text).ext:
        if not isinstance(node, c_ast.Decl | c_ast.Typedef):
            raise _unsupported(node)
        reader.declaration(node)
    return reader.header
