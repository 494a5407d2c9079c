"""Compiles the Python kernels in the manual's snippets to cubins, with no GPU."""

import ast
import importlib
import importlib.util
import inspect
import sys
import tempfile
from unittest import mock

from manual import ROOT, write_snippets
from numba.cuda.types import int64, uint32

# A kernel's parameters get their types from their names, as (Triton's, Numba's).
TYPES = {"comm": ("i64", int64), "window": ("i64", int64), "status": ("*i32", uint32[::1])}
DECORATORS = {"triton.jit", "cuda.jit", "cute.kernel"}
HOST_LIBRARIES = ("cupy", "torch", "torch.distributed", "mpi4py")
HAS_CUTE = importlib.util.find_spec("cutlass") is not None


def load_kernels(path):
    """Imports a snippet without its host code, which needs a GPU. Returns its kernels."""
    text = path.read_text()
    lines = text.splitlines()
    names = []
    for statement in ast.parse(text).body:
        if isinstance(statement, ast.FunctionDef):
            if {*map(ast.unparse, statement.decorator_list)} & DECORATORS:
                names.append(statement.name)
        elif not isinstance(statement, ast.Import | ast.ImportFrom):
            for line in range(statement.lineno - 1, statement.end_lineno):
                lines[line] = ""
    path.write_text("\n".join(lines))  # Triton reads a kernel's source from its file
    module = importlib.import_module(path.stem)
    return [getattr(module, name) for name in names]


def types(function):
    names = inspect.signature(function).parameters
    if unknown := names.keys() - TYPES.keys():
        sys.exit(f"{function.__module__}: add {sorted(unknown)} to TYPES in {__file__}")
    return [TYPES[name] for name in names]


def compile_kernel(kernel):
    """Returns the compiler's name and its result."""
    from ahead_of_time import compile_cute, compile_numba, compile_triton

    if inspect.isfunction(kernel):
        from cutlass import Uint32, Uint64

        signature = [[Uint32] if name == "*i32" else Uint64 for name, _ in types(kernel)]
        return "CuTe", compile_cute(kernel, signature, 90, 256)
    if hasattr(kernel, "py_func"):
        signature = tuple(kind for _, kind in types(kernel.py_func))
        return "Numba", compile_numba(kernel, signature, 90)
    return "Triton", compile_triton(kernel, [name for name, _ in types(kernel.fn)], 90)


def main():
    sys.modules.update({name: mock.MagicMock() for name in HOST_LIBRARIES})
    compilers = set()
    with tempfile.TemporaryDirectory() as folder:
        sys.path += [folder, str(ROOT / "benchmarks/languages")]
        for path in write_snippets("python", folder, ".py"):
            if "cutlass" in path.read_text() and not HAS_CUTE:
                print(f"{path.stem}: skipped, for the CuTe DSL is not installed")
                continue
            for kernel in load_kernels(path):
                compiler, compiled = compile_kernel(kernel)
                assert compiled.cubin.startswith(b"\x7fELF"), path.stem
                print(f"{path.stem}: {compiler} made {len(compiled.cubin)} bytes of cubin")
                compilers.add(compiler)
    expected = {"Triton", "Numba", "CuTe"} if HAS_CUTE else {"Triton", "Numba"}
    assert compilers == expected, f"only {compilers} had a kernel"


if __name__ == "__main__":
    main()
