"""Compiles Triton, Numba and CuTe DSL kernels to cubins, with no GPU."""

import tempfile
from collections.abc import Callable
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock


class Compiled(NamedTuple):
    ptx: str
    cubin: bytes


class Linked:
    """As `Compiled`, where each form takes a link of its own and so is made only if asked for."""

    def __init__(self, link: Callable[[str], bytes]) -> None:
        self._link = link

    @cached_property
    def ptx(self) -> str:
        return self._link("ptx").decode()

    @cached_property
    def cubin(self) -> bytes:
        return self._link("cubin")


def compile_triton(
    kernel: Any, signature: list[Any], architecture: int, **options: Any
) -> Compiled:
    """`signature` has a type such as "*fp32" for each parameter, or a constexpr's value."""
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    import muster.triton

    given = dict(zip(kernel.arg_names, signature, strict=True))
    constants = {p.name: given[p.name] for p in kernel.params if p.is_constexpr}
    types = given | dict.fromkeys(constants, "constexpr")
    # As at a launch whose pointers and sizes are multiples of 16.
    hints = {
        (i,): [["tt.divisibility", 16]] for i, name in enumerate(given) if name not in constants
    }
    compiled = triton.compile(
        ASTSource(kernel, types, constants, hints),
        GPUTarget("cuda", architecture, 32),
        {"extern_libs": muster.triton.extern_libs()} | options,
    )
    return Compiled(compiled.asm["ptx"], compiled.asm["cubin"])


def compile_numba(kernel: Any, signature: tuple[Any, ...], architecture: int) -> Linked:
    """Links as a launch does, with nvJitLink and link-time optimisation."""
    from cuda.core import Linker, LinkerOptions, ObjectCode
    from numba import cuda

    # Numba asks the GPU for its architecture whenever it compiles a device function.
    cc = divmod(architecture, 10)
    device = SimpleNamespace(compute_capability=cc)
    with mock.patch("numba.cuda.dispatcher.get_current_device", return_value=device):
        codes, _ = cuda.compile_all(kernel.py_func, signature, device=False, abi="numba", cc=cc)
    code, *libraries = codes
    objects = [ObjectCode.from_ltoir(code), *(ObjectCode.from_fatbin(f.data) for f in libraries)]

    def link(kind: str) -> bytes:
        options = LinkerOptions(
            arch=f"sm_{architecture}", link_time_optimization=True, ptx=kind == "ptx" or None
        )
        return bytes(Linker(*objects, options=options).link(kind).code)

    return Linked(link)


def compile_cute(kernel: Any, signature: list[Any], architecture: int, threads: int) -> Compiled:
    """`signature` has each parameter's type, or `[type]` for a pointer.

    The DSL drops the parameters that a kernel does not use.
    """
    import cutlass
    from cutlass import cute

    @cute.jit
    def launch(blocks: Any, *arguments: Any) -> None:  # a constant grid would be compiled in
        kernel(*arguments).launch(grid=(blocks, 1, 1), block=(threads, 1, 1))

    def sample(kind: Any) -> Any:
        if isinstance(kind, list):
            return cute.runtime.make_ptr(kind[0], 0, cutlass.AddressSpace.gmem)
        return kind(0)

    with tempfile.TemporaryDirectory() as folder:
        options = f"--gpu-arch sm_{architecture} --keep-ptx --keep-cubin --dump-dir {folder}"
        options += " --divmod-semantics=python"  # unless it is told which, it warns of each `%`
        compiled = cute.compile(launch, cutlass.Int32(1), *map(sample, signature), options=options)
        return Compiled(compiled.__ptx__, compiled.__cubin__)
