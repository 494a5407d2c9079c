"""Muster inside Numba's `@cuda.jit`. Using it links the LTO-IR into the kernel.

    @cuda.jit
    def step(comm, status):
        barrier = mn.LsaBarrier(mn.Cta(), comm, cuda.blockIdx.x)
        produce()
        result = barrier.sync()
        if result.ok():
            consume()
        else:
            cuda.atomic.max(status, 0, result.bits())

Every thread of a coop makes each call, with equal arguments. A round is tagged if its calls are
given a `tag`: unequal tags fail on every member.
"""

from typing import TYPE_CHECKING

from muster import _numba_compiler, _template

if TYPE_CHECKING:
    from muster._sessions import *  # noqa: F403
else:
    globals().update(_template.instantiate(_numba_compiler))
