"""The loop of benchmarks/barriers/loop.h in the CuTe DSL."""

from typing import Any

import cutlass
from cutlass import Int32, Uint64, cute

import muster.cute as mc


def make_kernel(checked: bool) -> Any:
    @cute.kernel
    def meet(
        comm: Uint64,
        outgoing: cute.Pointer,
        incoming: cute.Pointer,
        faults: cute.Pointer,
        rounds: Int32,
    ) -> None:
        block = cute.arch.block_idx()[0]
        checks = cute.arch.thread_idx()[0] == cute.arch.block_dim()[0] - 1
        barrier = mc.LsaBarrier(mc.Cta(), comm, block)
        ok, count = cutlass.Boolean(True), Int32(0)
        while ok and count < rounds:
            count += 1
            word = 2 * block + count % 2
            if cutlass.const_expr(checked):  # noqa: SIM102 (the DSL settles this one as it traces)
                if checks:
                    outgoing[word] = count
            ok = barrier.sync().ok()
            if cutlass.const_expr(checked):  # noqa: SIM102
                if checks and incoming[word] != count:
                    faults[0] = 1
        if not ok:
            faults[0] = 1 | outgoing[0] | incoming[0]  # so that the kernel keeps every parameter

    return meet
