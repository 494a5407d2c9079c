"""From what callers pass to what C takes. ctypes alone would wrap a number that does not fit."""

import ctypes
import math
import operator
from typing import Any, TypeVar

from muster._constant import Constant
from muster._errors import InvalidArgumentError
from muster._generated.constants import MUSTER_NO_TIMEOUT
from muster._mix_ups import warn_of_mix_up

INT32 = range(-(2**31), 2**31)
UINT32 = range(2**32)
UINT64 = range(2**64)

_Kind = TypeVar("_Kind", bound=Constant)


def with_no_negative_timeout(name: str, number: int) -> int:
    """Any negative timeout is no limit, as one that reaches a kernel at run time is."""
    return MUSTER_NO_TIMEOUT if name == "timeout_ns" and number < 0 else number


def integer(name: str, value: Any, allowed: range = INT32) -> int:
    warn_of_mix_up(name, type(value))
    try:
        number = int(operator.index(value))
    except TypeError:
        raise InvalidArgumentError(f"{name} must be an integer, not {value!r}") from None
    number = with_no_negative_timeout(name, number)
    if number not in allowed:
        raise InvalidArgumentError(
            f"{name} is {number}, outside {allowed.start} to {allowed.stop - 1}"
        )
    return number


def member(name: str, value: Any, kind: type[_Kind]) -> _Kind:
    """Takes a member of `kind`, or its name in any case."""
    warn_of_mix_up(name, type(value))
    try:
        return kind[value.strip().upper()] if isinstance(value, str) else kind(value)
    except (KeyError, ValueError):
        choices = ", ".join(choice.name.lower() for choice in kind)
        raise InvalidArgumentError(f"{name} is {value!r}, not one of {choices}") from None


def nccl_address(source: Any) -> int:
    """The ncclComm_t behind an nccl4py communicator, a PyTorch process group or an address."""
    if hasattr(source, "_get_backend"):
        return _torch_address(source)
    address = getattr(source, "ptr", source)
    if not isinstance(address, int) or isinstance(address, bool):
        raise InvalidArgumentError(
            f"cannot attach to a {type(source).__name__}: pass an nccl4py communicator, a PyTorch "
            "process group or the address of an ncclComm_t. For mpi4py, use Comm.from_mpi"
        )
    return integer("the address of the NCCL communicator", address, UINT64)


def _torch_address(group: Any) -> int:
    import torch

    if "nccl" not in (backend := str(torch.distributed.get_backend(group))):
        raise InvalidArgumentError(
            f"the process group's backend is '{backend}': make it with backend='nccl'"
        )
    # PyTorch makes its communicator in the group's first collective.
    torch.distributed.all_reduce(torch.zeros(1, device="cuda"), group=group)
    torch.cuda.current_stream().synchronize()
    return int(group._get_backend(torch.device("cuda"))._comm_ptr())


def stream_address(stream: Any) -> int:
    """The cudaStream_t behind a stream of PyTorch, CuPy, Numba or cuda.core, or an address."""
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    for attribute in ("cuda_stream", "ptr"):
        if hasattr(stream, attribute):
            return int(getattr(stream, attribute))
    return integer("a stream that is not PyTorch's, CuPy's or Numba's", stream, UINT64)


def launch_shape(kernel: Any, threads: Any, shared_bytes: Any) -> tuple[int, int, int]:
    """A kernel's handle, with the threads and the dynamic shared memory of one of its CTAs."""
    if hasattr(kernel, "_init_handles"):
        kernel._init_handles()  # Triton loads a compiled kernel at its first launch
        threads = 32 * kernel.metadata.num_warps if threads is None else threads
        shared_bytes = kernel.metadata.shared if shared_bytes is None else shared_bytes
        kernel = kernel.function
    elif hasattr(kernel, "getPtr"):  # a handle of cuda.bindings
        kernel = int(kernel)
    elif isinstance(kernel, ctypes.c_void_p):
        kernel = kernel.value or 0
    if not isinstance(kernel, int) or isinstance(kernel, bool):
        raise InvalidArgumentError(
            f"kernel is a {type(kernel).__name__}: pass what a Triton kernel's launch or warmup() "
            "returns, or a CUfunction or a CUkernel"
        )
    if threads is None:
        raise InvalidArgumentError("threads is needed: a kernel's handle does not say how many")
    return (
        integer("the kernel's handle", kernel, UINT64),
        integer("threads", threads),
        integer("shared_bytes", 0 if shared_bytes is None else shared_bytes, UINT64),
    )


def array_interface(name: str, array: Any) -> dict[str, Any]:
    interface: dict[str, Any] | None = getattr(array, "__cuda_array_interface__", None)
    if interface is None:
        raise InvalidArgumentError(f"{name} must be a device array, not a {type(array).__name__}")
    return interface


def words(name: str, array: Any) -> tuple[int, int]:
    """The address of a contiguous device array, and its length in 32-bit words."""
    interface = array_interface(name, array)
    size = int(interface["typestr"][2:]) * math.prod(interface["shape"])
    if interface.get("strides") is not None or size % 4 != 0:
        raise InvalidArgumentError(f"{name} must be contiguous, and a whole number of 32-bit words")
    return interface["data"][0], size // 4
