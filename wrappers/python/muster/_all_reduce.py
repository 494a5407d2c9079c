"""The all-reduce of libmuster_collectives.so, for any device array."""

import ctypes
import math
from typing import Any, NamedTuple

from muster import _collective
from muster._arguments import UINT32, UINT64, array_interface, integer, member, stream_address
from muster._comm import Comm
from muster._errors import InvalidArgumentError
from muster._generated import all_reduce as declared
from muster._generated import constants
from muster._generated.constants import Algorithm, Op
from muster._library import collectives
from muster._status import Status

TYPES = {
    "float32": constants.MUSTER_TYPE_FLOAT32,
    "float16": constants.MUSTER_TYPE_FLOAT16,
    "bfloat16": constants.MUSTER_TYPE_BFLOAT16,
    "int32": constants.MUSTER_TYPE_INT32,
}
EPSILON = declared.muster_all_reduce_call_initializer().epsilon
_NAMES = {"<f4": "float32", "<f2": "float16", "<i4": "int32"}
_DEFAULTS = declared.muster_all_reduce_options_initializer()


class Crossings(NamedTuple):
    """The largest message, in bytes, that each algorithm is chosen for."""

    one_shot: int
    """For ordinary inputs; then the two-shot."""
    two_shot: int
    """And then the staged one."""
    symmetric_one_shot: int
    """For symmetric inputs; then the pulling two-shot."""
    pull_two_shot: int
    """And then one with barriers alone."""
    fused: int
    """A one-shot also does the norm, if its rows are few and short enough."""


class _Array(NamedTuple):
    address: int
    shape: tuple[int, ...]
    dtype: str


def _array(name: str, array: Any, *, written: bool = False) -> _Array:
    interface = array_interface(name, array)
    address, read_only = interface["data"]
    if interface.get("strides") is not None:
        raise InvalidArgumentError(f"{name} must be contiguous")
    if written and read_only:
        raise InvalidArgumentError(f"{name} is read-only")
    # The interface has no name for bfloat16.
    typestr = interface["typestr"]
    dtype = _NAMES.get(typestr) or str(getattr(array, "dtype", typestr)).removeprefix("torch.")
    if dtype not in TYPES:
        raise InvalidArgumentError(f"{name} is of {dtype}, not one of {', '.join(TYPES)}")
    return _Array(address, tuple(interface["shape"]), dtype)


def _address(name: str, array: Any, wanted: _Array, *, written: bool = False) -> int:
    given = _array(name, array, written=written)
    if (given.shape, given.dtype) != (wanted.shape, wanted.dtype):
        raise InvalidArgumentError(
            f"{name} is {given.shape} of {given.dtype}, but must be {wanted.shape} of "
            f"{wanted.dtype}"
        )
    return given.address


def describe(
    input: Any,
    output: Any = None,
    *,
    op: Op | str = Op.SUM,
    residual: Any = None,
    weight: Any = None,
    residual_output: Any = None,
    epsilon: float = EPSILON,
    algorithm: Algorithm | str = Algorithm.AUTOMATIC,
    ctas: int = 0,
) -> declared.muster_all_reduce_call_t:
    """Checks that the arrays match, which C cannot see. The library checks the rest."""
    message = _array("input", input)
    call = declared.muster_all_reduce_call_initializer()
    call.input, call.count = message.address, math.prod(message.shape)
    call.output = _address("output", input if output is None else output, message, written=True)
    call.type, call.op = TYPES[message.dtype], member("op", op, Op)
    call.algorithm, call.ctas = member("algorithm", algorithm, Algorithm), integer("ctas", ctas)
    if residual is None and weight is None and residual_output is None:
        return call

    if not message.shape or message.shape[-1] == 0:
        raise InvalidArgumentError(f"input is {message.shape}, which has no rows to normalise")
    if not isinstance(epsilon, int | float):
        raise InvalidArgumentError(f"epsilon must be a number, not {epsilon!r}")
    call.hidden_size, call.epsilon = message.shape[-1], epsilon
    call.residual = _address("residual", residual, message)
    call.weight = _address("weight", weight, message._replace(shape=message.shape[-1:]))
    updated = residual if residual_output is None else residual_output
    call.residual_output = _address("residual_output", updated, message, written=True)
    return call


class AllReduce:
    """Barriers and scratch memory for the all-reduces of one stream at a time.

    Every rank makes the same calls in the same order. They do not wait on the host, and can be
    captured in a graph. A failure in a kernel is final until `Comm.reset`: outputs are undefined,
    and once the host knows of it, a call raises `PeerError`.

    An array is anything contiguous with a `__cuda_array_interface__`, on the Comm's GPU, of
    float32, float16, bfloat16 or int32. One that lies in a `Buffer` is faster for large messages,
    and must lie at the same place of it on every rank.
    """

    def __init__(
        self,
        comm: Comm,
        *,
        timeout_ns: int = _DEFAULTS.timeout_ns,
        launch_bytes: int = _DEFAULTS.launch_bytes,
        max_ctas: int = _DEFAULTS.max_ctas,
        dependent_launch: bool = bool(_DEFAULTS.dependent_launch),
        order: int = _DEFAULTS.order,
    ) -> None:
        """Collective, with equal options on all ranks except for the timeout.

        Args:
            comm: Its abort, roll call, status and reset cover this, and closing it closes this.
            timeout_ns: For each wait in a kernel. A negative one is no limit.
            launch_bytes: The most that one launch passes through scratch, which is 8 times this.
            max_ctas: Each takes half of an SM; 0 is one for each SM that the rank has.
            dependent_launch: Overlap its launch with the kernels before and after it.
            order: With which peers read a symmetric input: `KERNEL_BOUNDARY`, or `ACQ_REL`.
        """
        if not isinstance(comm, Comm):
            raise InvalidArgumentError(f"comm must be a muster.Comm, not {comm!r}")
        options = declared.muster_all_reduce_options_initializer()
        options.timeout_ns = integer("timeout_ns", timeout_ns, UINT64)
        options.launch_bytes = integer("launch_bytes", launch_bytes, UINT64)
        options.max_ctas = integer("max_ctas", max_ctas)
        options.dependent_launch = bool(dependent_launch)
        options.order = integer("order", order, UINT32)
        self.comm = comm
        self._handle = ctypes.c_void_p()
        arguments = (comm._open_handle(), options, ctypes.byref(self._handle))
        comm._dependents.callback(self.close)  # first, as it may succeed in spite of a Ctrl-C
        _collective.run(lambda: collectives().muster_all_reduce_create(*arguments), comm.abort)

    def __call__(
        self,
        stream: Any,
        input: Any,
        output: Any = None,
        *,
        op: Op | str = Op.SUM,
        algorithm: Algorithm | str = Algorithm.AUTOMATIC,
        ctas: int = 0,
    ) -> None:
        """Enqueues an all-reduce.

        Args:
            stream: PyTorch's, CuPy's or Numba's, or a cudaStream_t; 0 is the default stream.
            output: By default the input. Another must not overlap it.
            ctas: That move data, below `max_ctas`; 0 leaves it to the library.
        """
        call = describe(input, output, op=op, algorithm=algorithm, ctas=ctas)
        self._enqueue(call, stream_address(stream))

    def rms_norm(
        self,
        stream: Any,
        input: Any,
        output: Any = None,
        *,
        residual: Any,
        weight: Any,
        residual_output: Any = None,
        epsilon: float = EPSILON,
        algorithm: Algorithm | str = Algorithm.AUTOMATIC,
        ctas: int = 0,
    ) -> None:
        """Enqueues a sum, and an RMSNorm along the last axis. By default both work in place.

        residual_output = sum + residual
        output = residual_output / sqrt(mean(residual_output^2) + epsilon) * weight
        """
        array_interface("weight", weight)  # with no arrays for it, there would be no norm
        call = describe(
            input,
            output,
            residual=residual,
            weight=weight,
            residual_output=residual_output,
            epsilon=epsilon,
            algorithm=algorithm,
            ctas=ctas,
        )
        self._enqueue(call, stream_address(stream))

    def query(self, input: Any, output: Any = None, **keywords: Any) -> Algorithm:
        """Raises what a call or `rms_norm` would for these arguments, or gives its algorithm."""
        call, algorithm = describe(input, output, **keywords), ctypes.c_int32()
        collectives().muster_all_reduce_query(self._open_handle(), call, ctypes.byref(algorithm))
        return Algorithm(algorithm.value)

    def status(self) -> Status:
        """The first failure since the last reset, or ok. It does not wait: synchronise first."""
        bits = ctypes.c_uint32()
        collectives().muster_all_reduce_status(self._open_handle(), ctypes.byref(bits))
        return Status.from_bits(bits.value)

    def check(self) -> None:
        """Raises `status()`, unless it is ok."""
        self.status().check()

    def crossings(self) -> Crossings:
        plain = declared.muster_all_reduce_crossings_initializer()
        collectives().muster_all_reduce_crossings(self._open_handle(), plain)
        return Crossings(*(getattr(plain, name) for name in Crossings._fields))

    def set_crossings(self, crossings: Crossings) -> None:
        """Every rank sets the same ones, between the same two calls. Graphs keep their choices."""
        if not isinstance(crossings, Crossings):
            raise InvalidArgumentError(f"crossings must be a muster.Crossings, not {crossings!r}")
        plain = declared.muster_all_reduce_crossings_initializer()
        for name, size in crossings._asdict().items():
            setattr(plain, name, integer(name, size, UINT64))
        collectives().muster_all_reduce_set_crossings(self._open_handle(), plain)

    def tune(self, stream: Any) -> None:
        """Collective, and not during capture. Times the algorithms in `stream`, which it waits
        for, and sets the crossings that suit this machine.

        Without multimem, results keep their bits.
        """
        arguments = (self._open_handle(), stream_address(stream))
        _collective.run(lambda: collectives().muster_all_reduce_tune(*arguments), self.comm.abort)

    @property
    def closed(self) -> bool:
        return not self._handle

    def close(self) -> None:
        """Waits for this rank's GPU, then frees the memory. Not collective."""
        if not self.closed:
            handle, self._handle = self._handle, ctypes.c_void_p()
            collectives().muster_all_reduce_destroy(handle)

    def __enter__(self) -> "AllReduce":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # After an exception a kernel may be waiting for ever. The Comm aborts it, then frees this.
        if kind is None:
            self.close()

    def _enqueue(self, call: declared.muster_all_reduce_call_t, stream: int) -> None:
        collectives().muster_all_reduce_enqueue(self._open_handle(), call, stream)

    def _open_handle(self) -> ctypes.c_void_p:
        if not self._handle:
            raise InvalidArgumentError("the AllReduce is closed")
        return self._handle
