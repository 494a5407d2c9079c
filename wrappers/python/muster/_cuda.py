"""The few CUDA driver calls that the package makes itself."""

import contextlib
import ctypes
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from muster._errors import CudaError, InvalidArgumentError


def _checked(driver: Any, name: str, *arguments: object) -> Any:
    """The call's one output, if it has any."""
    result, *outputs = getattr(driver, name)(*arguments)
    if result:
        _, text = driver.cuGetErrorString(result)
        raise CudaError(f"{name} failed: {text.decode() if text else result}")
    return outputs[0] if outputs else None


@functools.cache
def _driver() -> Any:
    """Imported on first use: compiling a kernel needs no driver."""
    from cuda.bindings import driver

    try:
        driver.cuDriverGetVersion()
    except RuntimeError as error:
        raise CudaError(
            f"cannot load the CUDA driver ({error}): install NVIDIA's driver, or start the "
            "container with access to the GPUs"
        ) from None
    _checked(driver, "cuInit", 0)
    return driver


def _call(name: str, *arguments: object) -> Any:
    return _checked(_driver(), name, *arguments)


def driver_version() -> tuple[int, int]:
    code = _call("cuDriverGetVersion")
    return code // 1000, code // 10 % 100


def device_count() -> int:
    return int(_call("cuDeviceGetCount"))


def device_name(device: int) -> str:
    padded: bytes = _call("cuDeviceGetName", 256, device)
    return padded.partition(b"\0")[0].decode()


def pci_address(device: int) -> str:
    padded: bytes = _call("cuDeviceGetPCIBusId", 32, device)
    return padded.partition(b"\0")[0].decode()


def architecture(device: int) -> int:
    """Such as 90."""
    keys = _driver().CUdevice_attribute
    major = _call("cuDeviceGetAttribute", keys.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)
    minor = _call("cuDeviceGetAttribute", keys.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)
    return int(10 * major + minor)


def current_device() -> int | None:
    return int(_call("cuCtxGetDevice")) if int(_call("cuCtxGetCurrent")) else None


@functools.cache
def _primary_context(device: int) -> Any:
    """Kept until the process ends, as the CUDA runtime keeps it."""
    if not 0 <= device < device_count():
        raise InvalidArgumentError(f"there is no GPU {device}: this process sees {device_count()}")
    return _call("cuDevicePrimaryCtxRetain", device)


def set_device(device: int) -> None:
    _call("cuCtxSetCurrent", _primary_context(device))


def synchronize(device: int) -> None:
    _call("cuCtxPushCurrent", _primary_context(device))
    try:
        _call("cuCtxSynchronize")
    finally:
        _call("cuCtxPopCurrent")


def write_word(address: int, value: int, stream: int) -> None:
    _call("cuMemsetD32Async", address, value, 1, stream)


def clear(address: int, size: int, stream: int) -> None:
    _call("cuMemsetD8Async", address, 0, size, stream)


def read(address: int, size: int) -> bytes:
    copy = ctypes.create_string_buffer(size)
    _call("cuMemcpyDtoH", ctypes.addressof(copy), address, size)
    return copy.raw


def read_word(address: int) -> int:
    return int.from_bytes(read(address, 4), "little")


@contextlib.contextmanager
def memory(size: int) -> Iterator[int]:
    address = _call("cuMemAlloc", size)
    try:
        yield int(address)
    finally:
        _call("cuMemFree", address)


def new_stream() -> int:
    return int(_call("cuStreamCreate", _driver().CUstream_flags.CU_STREAM_NON_BLOCKING.value))


def finish(stream: int) -> None:
    _call("cuStreamSynchronize", stream)


@contextlib.contextmanager
def finished_stream() -> Iterator[int]:
    """A new stream, whose work is complete when the block ends."""
    stream = new_stream()
    try:
        yield stream
        finish(stream)
    finally:
        _call("cuStreamDestroy", stream)


def load_kernel(image: bytes, name: str) -> int:
    """It stays loaded until the process ends."""
    return int(_call("cuModuleGetFunction", _call("cuModuleLoadData", image), name.encode()))


def launch(kernel: int, ctas: int, threads: int, argument: ctypes.Structure, stream: int) -> None:
    arguments = (ctypes.c_void_p * 1)(ctypes.addressof(argument))
    shape = (ctas, 1, 1, threads, 1, 1)
    _call("cuLaunchKernel", kernel, *shape, 0, stream, ctypes.addressof(arguments), 0)


@contextlib.contextmanager
def graph(stream: int, enqueue: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """Captures what `enqueue` puts in the stream, and gives a function that launches it there."""
    mode = _driver().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
    with contextlib.ExitStack() as stack:
        _call("cuStreamBeginCapture", stream, mode)
        try:
            enqueue()
        except BaseException:
            _driver().cuStreamEndCapture(stream)  # its error would hide the cause
            raise
        captured = _call("cuStreamEndCapture", stream)
        stack.callback(_call, "cuGraphDestroy", captured)
        executable = _call("cuGraphInstantiate", captured, 0)
        stack.callback(_call, "cuGraphExecDestroy", executable)
        yield functools.partial(_call, "cuGraphLaunch", executable, stream)


def microseconds(stream: int, works: Sequence[Callable[[], None]]) -> list[float]:
    """Has each enqueue its work, waits for the stream, and gives the GPU's time for each."""
    with contextlib.ExitStack() as stack:

        def mark() -> Any:
            event = _call("cuEventCreate", 0)
            stack.callback(_call, "cuEventDestroy", event)
            _call("cuEventRecord", event, stream)
            return event

        marks = [mark()]
        for work in works:
            work()
            marks.append(mark())
        finish(stream)
        return [1000 * _call("cuEventElapsedTime", *pair) for pair in itertools.pairwise(marks)]
