"""Keeps loads behind a wait.

Triton's software pipeliner starts a loop's loads several turns early, and heeds only what their
addresses depend on. So either the addresses depend on the wait, or the loop is not pipelined.
"""

from typing import Any

import triton.language as tl

from muster.triton._calls import Scalar, call
from muster.triton._queries import Status

Pointers = Any
"""A pointer, a tensor of pointers, or a tuple of these."""

# Adding a multiple of this costs a pointer none of the alignment that Triton can use.
_ALIGNMENT = 1024


def _always(semantic: Any) -> tl.tensor:
    """True. LLVM can see that and Triton cannot, so a branch on it is there for Triton alone."""
    return call(semantic, "coop_cta").__ne__(0, _semantic=semantic)


def forbid_pipelining(semantic: Any) -> None:
    """The pipeliner leaves alone a loop that holds a barrier, even one that is never reached."""
    builder = semantic.builder
    branch = builder.create_if_op([], semantic.not_(_always(semantic)).handle, False)
    after = builder.get_insertion_point()
    builder.set_insertion_point_to_start(branch.get_then_block())
    semantic.debug_barrier()
    builder.restore_insertion_point(after)


def call_wait(semantic: Any, guard: Pointers, name: str, *arguments: Scalar) -> Status | tl.tuple:
    """The wait's Status. With a `guard`, equal pointers that depend on the wait come before it."""
    if (guard.value if isinstance(guard, tl.constexpr) else guard) is None:
        forbid_pipelining(semantic)
        return Status(call(semantic, name, *arguments))

    builder = semantic.builder
    # The pipeliner must switch off a wait for a turn beyond the last, and can do so to a branch.
    branch = builder.create_if_op([tl.uint32.to_ir(builder)], _always(semantic).handle, True)
    after = builder.get_insertion_point()
    builder.set_insertion_point_to_end(branch.get_then_block())
    builder.create_yield_op([call(semantic, name, *arguments).handle])
    builder.set_insertion_point_to_end(branch.get_else_block())
    builder.create_yield_op([builder.get_uint32(0)])
    builder.restore_insertion_point(after)
    bits = tl.tensor(branch.get_result(0), tl.uint32)

    zero = tl.inline_asm_elementwise(
        "mov.u32 $0, 0;", "=r,r", [bits], tl.int32, is_pure=True, pack=1, _semantic=semantic
    )
    zero = semantic.mul(zero, _ALIGNMENT, sanitize_overflow=False)
    return tl.tuple([_moved(semantic, guard, zero), Status(bits)])


def _moved(semantic: Any, guard: Pointers, offset: tl.tensor) -> Pointers:
    if isinstance(guard, tl.tuple | tuple | list) and len(guard) > 0:
        return tl.tuple([_moved(semantic, pointers, offset) for pointers in guard])
    is_pointer = isinstance(guard, tl.tensor) and guard.dtype.is_ptr()
    if not is_pointer or guard.dtype.element_ty.is_block():
        raise TypeError(
            "'guard' must be a pointer, a tensor of pointers or a tuple of these, not "
            f"{getattr(guard, 'type', guard)}"
        )
    return guard.__add__(offset, _semantic=semantic)
