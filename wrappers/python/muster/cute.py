"""Muster inside the CuTe DSL's `@cute.kernel`. Using it links the bitcode into the kernel.

    @cute.kernel
    def step(comm: cutlass.Uint64, status: cute.Pointer):
        barrier = mc.LsaBarrier(mc.Cta(), comm, cute.arch.block_idx()[0])
        produce()
        result = barrier.sync()
        if result.ok():
            consume()
        else:
            cute.arch.atomic_max(status, result.bits())

Its names and calls are those of muster.numba. Pointers are `cute.Pointer`s, and arrays are
contiguous `cute.Tensor`s.
"""

from typing import TYPE_CHECKING

from muster import _cute_compiler, _template

if TYPE_CHECKING:
    from muster._sessions import *  # noqa: F403
else:
    globals().update(_template.instantiate(_cute_compiler))
