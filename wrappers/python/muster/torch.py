"""Muster's all-reduce as PyTorch operators, for inference, and the means to make one's own.

    all_reduce = muster.torch.AllReduce(torch.distributed.group.WORLD)
    total = all_reduce(x)
    normed, residual = all_reduce.rms_norm(x, residual, weight)

Those two calls are short for `torch.ops.muster.all_reduce(x, all_reduce.name)` and
`torch.ops.muster.all_reduce_rms_norm(x, residual, weight, all_reduce.name)`.
"""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch._higher_order_ops import effects

import muster
from muster._all_reduce import EPSILON, TYPES
from muster._arguments import member
from muster._generated.all_reduce import muster_all_reduce_call_t as Call
from muster._generated.constants import MUSTER_MAX_HIDDEN_SIZE

__all__ = ["AllReduce", "custom_op", "staged"]

_TYPES = {getattr(torch, name): code for name, code in TYPES.items()}
_OPS = {op.name.lower(): op for op in muster.Op}
_CALL_BYTES = ctypes.sizeof(Call)
_OPEN: dict[str, "AllReduce"] = {}


class AllReduce:
    """The all-reduces of one process group, on one stream at a time: the current one.

    Calls work eagerly, in CUDA graphs and under `torch.compile`, which keeps each of them and their
    order. Every rank makes the same calls. A tensor that is not contiguous is copied first. One
    that lies in a buffer from `comm.allocate` is faster for large messages.

    A failure in a kernel leaves outputs undefined until `comm.reset()`. A later call raises
    `muster.PeerError`, but the replay of a graph cannot: use `check`.

    Attributes:
        name: What the operators take.
        comm: For buffers, abort, roll call and reset.
        native: The `muster.AllReduce`, for its crossings and for a choice of algorithm.
    """

    def __init__(self, group: Any = None, *, name: str | None = None, **options: Any) -> None:
        """Collective over `group`.

        Args:
            group: An NCCL process group on the current GPU, by default the world. Or a
                `muster.Comm`, which stays the caller's.
            name: By default the group's. A second AllReduce on a group needs another.
            options: Those of `muster.AllReduce`, such as `timeout_ns`.
        """
        if not isinstance(group, muster.Comm):
            group = _process_group(group)
        self.name: str = getattr(group, "group_name", "comm") if name is None else name
        if not isinstance(self.name, str):
            raise muster.InvalidArgumentError(f"name must be a string, not {name!r}")
        if self.name in _OPEN and not _OPEN[self.name].native.closed:
            raise muster.InvalidArgumentError(
                f"an AllReduce named {self.name!r} is open: use that one, or pass another name"
            )
        with contextlib.ExitStack() as owned:
            if not isinstance(group, muster.Comm):
                group = owned.enter_context(muster.Comm(group, muster.Config(multimem=True)))
            self.comm: muster.Comm = group
            self.native: muster.AllReduce = owned.enter_context(muster.AllReduce(group, **options))
            self._owned = owned.pop_all()
        self.device = torch.device("cuda", self.comm.cuda_device)
        _OPEN[self.name] = self

    def __call__(self, input: Tensor, op: str = "sum") -> Tensor:
        """A new tensor with the "sum", "min" or "max" of the ranks' inputs."""
        return torch.ops.muster.all_reduce.default(input, self.name, op)

    def in_place(self, tensor: Tensor, op: str = "sum") -> Tensor:
        """Overwrites `tensor` with what a call would return, and returns it."""
        # The compiler keeps the order only of operators that overwrite nothing.
        if torch.compiler.is_compiling() or not _is_plain(tensor):
            return tensor.copy_(self(tensor, op))
        self._require(tensor)
        self._reduce(tensor, tensor, op)
        torch.autograd.graph.increment_version(tensor)
        return tensor

    def rms_norm(
        self, input: Tensor, residual: Tensor, weight: Tensor, epsilon: float = EPSILON
    ) -> tuple[Tensor, Tensor]:
        """Two new tensors: the RMSNorm along the last axis of sum + residual, and that total."""
        operator = torch.ops.muster.all_reduce_rms_norm.default
        normed, total = operator(input, residual, weight, self.name, epsilon)
        return normed, total

    def supports(
        self, input: Tensor, residual: Tensor | None = None, weight: Tensor | None = None
    ) -> bool:
        """Whether a call, or `rms_norm`, takes these tensors. It can be compiled."""
        return self._objection(input, residual, weight) is None

    def check(self) -> None:
        """Raises the first failure in a kernel, if any. It does not wait: synchronise first."""
        self.native.check()

    def tune(self) -> None:
        """Collective, and not during capture. Finds which algorithms suit this machine."""
        self.native.tune(self._stream())

    def close(self) -> None:
        """Waits for this rank's GPU, and frees everything. The process group must still exist."""
        self.__exit__(None, None, None)

    def __enter__(self) -> "AllReduce":
        return self

    def __exit__(self, *exception: Any) -> None:
        if _OPEN.get(self.name) is self:
            del _OPEN[self.name]
        self._owned.__exit__(*exception)

    def _objection(
        self, input: Tensor, residual: Tensor | None, weight: Tensor | None
    ) -> str | None:
        """It words no size, which would tie compiled code to that size."""
        for name, tensor in (("input", input), ("residual", residual), ("weight", weight)):
            if tensor is None:
                continue
            if tensor.device != self.device:
                return f"{name} is on {tensor.device}, and this AllReduce on {self.device}"
            if tensor.layout != torch.strided or tensor.is_nested:
                return f"{name} is not dense"
            if tensor.dtype != input.dtype:
                return f"{name} is of {tensor.dtype}, and input of {input.dtype}"
            if tensor.requires_grad and torch.is_grad_enabled():
                return f"{name} requires a gradient, and there is no backward: use torch.no_grad()"
        if input.dtype not in _TYPES:
            return f"input is of {input.dtype}, not float32, float16, bfloat16 or int32"
        if residual is None and weight is None:
            return None
        if residual is None or weight is None:
            return "a norm needs both a residual and a weight"
        if not input.is_floating_point():
            return "a norm needs floating-point tensors"
        if input.dim() == 0 or not 0 < input.shape[-1] <= MUSTER_MAX_HIDDEN_SIZE:
            return f"a norm needs a last axis of 1 to {MUSTER_MAX_HIDDEN_SIZE} elements"
        if residual.shape != input.shape:
            return "residual must have the shape of input"
        if weight.shape != input.shape[-1:]:
            return "weight must have the shape of one row of input"
        return None

    def _require(
        self, input: Tensor, residual: Tensor | None = None, weight: Tensor | None = None
    ) -> None:
        if (objection := self._objection(input, residual, weight)) is not None:
            raise muster.InvalidArgumentError(objection)

    def _stream(self) -> int:
        return int(torch._C._cuda_getCurrentRawStream(self.device.index))  # makes no Stream object

    def _reduce(self, input: Tensor, output: Tensor, op: str, **norm: float) -> None:
        call = Call(
            struct_size=_CALL_BYTES,
            input=input.data_ptr(),
            output=output.data_ptr(),
            count=input.numel(),
            type=_TYPES[input.dtype],
            op=_OPS[op] if op in _OPS else member("op", op, muster.Op),
            **norm,
        )
        self.native._enqueue(call, self._stream())


def custom_op(name: str, fake: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """`torch.library.custom_op`, for a function that launches Muster kernels.

    `torch.compile` does not look inside it, and keeps each call and their order, those of an
    `AllReduce` too. The function returns new tensors, and overwrites nothing that compiled code
    uses. If compiled code writes to a buffer, pass the function that tensor and use `staged`.

    Args:
        name: As "namespace::name".
        fake: Takes the same arguments, and returns empty tensors of the results' shapes.
    """

    def define(function: Callable[..., Any]) -> Any:
        operator = torch.library.custom_op(name, function, mutates_args=())
        operator.register_fake(fake)
        operator.register_effect(effects._EffectType.ORDERED)
        return operator

    return define


@contextlib.contextmanager
def staged(tensor: Tensor, buffer: muster.Buffer) -> Iterator[muster.Position]:
    """Has `tensor` lie at the start of `buffer`, contiguous, for kernels in the block to read.

    If it lies there already, this costs nothing. But `torch.compile` passes a copy where it likes,
    and not alike on all ranks. A copy is then put in the buffer, and what was there is put back
    afterwards. So the kernels must begin and end with a barrier.
    """
    if tensor.nbytes > buffer.nbytes:
        raise muster.InvalidArgumentError(
            f"the tensor has {tensor.nbytes} bytes, and the buffer only {buffer.nbytes}"
        )
    if _is_plain(tensor) and tensor.data_ptr() == buffer.__cuda_array_interface__["data"][0]:
        yield buffer.position(tensor)
        return
    start = buffer.tensor().view(-1).view(torch.uint8)[: tensor.nbytes]
    home = start.view(tensor.dtype).view(tensor.shape)
    # The compiler takes the buffer to be unchanged, and may have moved its own uses past this call.
    before = start.clone()
    overlaps = 0 <= tensor.data_ptr() - start.data_ptr() < tensor.nbytes
    home.copy_(tensor.clone() if overlaps else tensor)
    try:
        yield buffer.position(home)
    finally:
        start.copy_(before)


def _process_group(group: Any) -> Any:
    if not torch.distributed.is_initialized():
        raise muster.InvalidArgumentError("call torch.distributed.init_process_group first")
    if group is None:
        return torch.distributed.group.WORLD
    if not isinstance(group, torch.distributed.ProcessGroup):
        raise muster.InvalidArgumentError(
            f"group must be a process group that this rank is in, or a muster.Comm, not {group!r}"
        )
    return group


def _is_plain(tensor: Tensor) -> bool:
    """Whether its memory is its elements, in order, and no tracer needs to see what changes it."""
    if type(tensor) is not Tensor or torch._C._len_torch_dispatch_stack() > 0:
        return False
    return bool(tensor.layout == torch.strided and tensor.is_contiguous() and not tensor.is_neg())


def _serving(name: str, *tensors: Tensor) -> AllReduce:
    if (found := _OPEN.get(name)) is None:
        raise muster.InvalidArgumentError(
            f"no muster.torch.AllReduce named {name!r} is open: pass the `name` of one"
        )
    found._require(*tensors)
    return found


def _output_for(input: Tensor) -> Tensor:
    return torch.empty_like(input, memory_format=torch.contiguous_format)


def _all_reduce(input: Tensor, name: str, op: str = "sum") -> Tensor:
    all_reduce, output = _serving(name, input), _output_for(input)
    all_reduce._reduce(input.contiguous(), output, op)
    return output


def _trace_all_reduce(input: Tensor, name: str, op: str = "sum") -> Tensor:
    _serving(name, input)
    return _output_for(input)


def _rms_norm(
    input: Tensor, residual: Tensor, weight: Tensor, name: str, epsilon: float = EPSILON
) -> tuple[Tensor, Tensor]:
    all_reduce = _serving(name, input, residual, weight)
    residual, weight = residual.contiguous(), weight.contiguous()
    output, residual_output = _output_for(input), _output_for(input)
    all_reduce._reduce(
        input.contiguous(),
        output,
        "sum",
        hidden_size=input.shape[-1],
        residual=residual.data_ptr(),
        residual_output=residual_output.data_ptr(),
        weight=weight.data_ptr(),
        epsilon=epsilon,
    )
    return output, residual_output


def _trace_rms_norm(
    input: Tensor, residual: Tensor, weight: Tensor, name: str, epsilon: float = EPSILON
) -> tuple[Tensor, Tensor]:
    _serving(name, input, residual, weight)
    return _output_for(input), _output_for(input)


# torch.library.custom_op would put several more layers of Python around each call.
_LIBRARY = torch.library.Library("muster", "DEF")


def _define(name: str, schema: str, run: Any, trace: Any) -> None:
    _LIBRARY.define(name + schema, tags=torch.Tag.pt2_compliant_tag)
    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")  # on any device, to word the refusal
    torch.library.register_fake(f"muster::{name}", trace, lib=_LIBRARY)
    # Otherwise the compiler may drop, merge or swap calls, and differently on each rank.
    operator = getattr(torch.ops.muster, name).default
    effects._register_effectful_op(operator, effects._EffectType.ORDERED)


_define(
    "all_reduce", "(Tensor input, str name, str op='sum') -> Tensor", _all_reduce, _trace_all_reduce
)
_define(
    "all_reduce_rms_norm",
    f"(Tensor input, Tensor residual, Tensor weight, str name, float epsilon={EPSILON})"
    " -> (Tensor, Tensor)",
    _rms_norm,
    _trace_rms_norm,
)
