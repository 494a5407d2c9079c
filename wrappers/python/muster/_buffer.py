"""Symmetric buffers."""

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from muster import _collective
from muster._arguments import UINT64, integer
from muster._errors import InvalidArgumentError
from muster._library import library

# The array interface's name for each type. It has none for the last three, so they travel as bits.
_TYPESTRS = {
    "bool": "|b1",
    **{f"int{8 * size}": f"<i{size}" for size in (1, 2, 4, 8)},
    **{f"uint{8 * size}": f"<u{size}" for size in (1, 2, 4, 8)},
    **{f"float{8 * size}": f"<f{size}" for size in (2, 4, 8)},
    **{f"complex{8 * size}": f"<c{size}" for size in (8, 16)},
    "bfloat16": "<i2",
    "float8_e4m3fn": "<u1",
    "float8_e5m2": "<u1",
}


def dtype_name(dtype: Any) -> str:
    """Takes a name, or a type of NumPy, PyTorch, CuPy or Numba."""
    name = getattr(dtype, "__name__", str(dtype)).strip().lower().removeprefix("torch.")
    if name not in _TYPESTRS:
        raise InvalidArgumentError(f"dtype is {dtype!r}, not one of {', '.join(_TYPESTRS)}")
    return name


class Position(NamedTuple):
    """Where a tensor lies in a buffer. A Triton kernel takes it, and makes a `Symmetric` of it."""

    window: int
    offset: int
    """In the tensor's elements."""
    tensor: Any


class Buffer:
    """Zeroed device memory of equal shape on every rank, from `Comm.allocate`.

    `cupy.asarray(buffer)`, `numba.cuda.as_cuda_array(buffer)` and `buffer.tensor()` view this
    rank's copy. Such a view must not be used once the buffer or its Comm is closed.
    """

    def __init__(self, comm: int, device: int, shape: int | Sequence[int], dtype: Any) -> None:
        extents = shape if isinstance(shape, Sequence) else (shape,)
        self.shape = tuple(integer("a buffer's extent", extent, UINT64) for extent in extents)
        self.dtype = dtype_name(dtype)
        self.size = math.prod(self.shape)
        element_bytes = int(_TYPESTRS[self.dtype][2:])
        self.nbytes = integer("a buffer's size in bytes", self.size * element_bytes, UINT64)
        self._comm, self._device = comm, device
        self._handle, self._data, self._window = (ctypes.c_void_p() for _ in range(3))

    @property
    def closed(self) -> bool:
        return not self._handle

    @property
    def window(self) -> int:
        """The ncclWindow_t. Kernels take it, and make a `Symmetric` of it."""
        return self._address(self._window)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": _TYPESTRS[self.dtype],
            "data": (self._address(self._data) if self.size else 0, False),
            "strides": None,
        }

    def tensor(self) -> Any:
        """This rank's copy as a PyTorch tensor."""
        import torch

        self._address(self._data)  # PyTorch would swallow the error of a closed buffer
        view = torch.as_tensor(self, device=torch.device("cuda", self._device))
        return view.view(getattr(torch, self.dtype))

    def position(self, tensor: Any) -> Position:
        """Finds a PyTorch tensor by its pointer. It raises for one elsewhere, such as a copy."""
        if not hasattr(tensor, "data_ptr"):
            raise InvalidArgumentError(f"a {type(tensor).__name__} is not a PyTorch tensor")
        if 0 in tensor.shape:  # it has no pointer
            return Position(self.window, 0, tensor)
        start, element = tensor.data_ptr() - self._address(self._data), tensor.element_size()
        last = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
        if start < 0 or start % element != 0 or start + (last + 1) * element > self.nbytes:
            raise InvalidArgumentError(
                "the tensor is not a view of this buffer. If it was one, torch.compile has passed "
                "a copy in its place: use muster.torch.staged"
            )
        return Position(self.window, start // element, tensor)

    def clear_on_reset(self) -> None:
        """Makes every `Comm.reset` zero it, as mailboxes and flags need. Call it on every rank."""
        library().muster_buffer_clear_on_reset(self._address(self._handle))

    def close(self) -> None:
        """Waits for this rank's GPU, then frees the memory. Not collective."""
        if not self.closed:
            library().muster_buffer_free(self._handle)
            self._handle = ctypes.c_void_p()

    def __enter__(self) -> "Buffer":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # After an exception a kernel may be waiting for ever. The Comm aborts it, then frees this.
        if kind is None:
            self.close()

    def _address(self, pointer: ctypes.c_void_p) -> int:
        if self.closed:
            raise InvalidArgumentError("the buffer is closed")
        return pointer.value or 0


def allocate(buffers: Sequence[Buffer], abort: Callable[[], None]) -> None:
    """Collective. Gives memory to buffers of one size, which are closed until then."""
    handles, data, windows = ((ctypes.c_void_p * len(buffers))() for _ in range(3))
    comms = [buffer._comm for buffer in buffers]
    size = buffers[0].nbytes if buffers else 0
    try:
        _collective.call(
            library().muster_buffer_allocate_all, comms, (size, handles, data, windows), abort
        )
    finally:  # it may have succeeded in spite of a Ctrl-C
        for buffer, *pointers in zip(buffers, handles, data, windows, strict=True):
            buffer._handle, buffer._data, buffer._window = map(ctypes.c_void_p, pointers)
