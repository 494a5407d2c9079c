"""Numba kernels link to cubins with no GPU, and mistakes in them do not."""

import numba_kernels
import numpy as np
import pytest
from ahead_of_time import compile_numba
from numba import cuda
from numba.core import errors
from numba.cuda.core import errors as cuda_errors
from numba.cuda.types import float32, int32, int64

import muster.numba as mn

RESULTS = int32[::1]


@pytest.mark.parametrize(
    ("kernel", "signature"),
    [
        (numba_kernels.round_check("lsa"), (int64, int64, RESULTS, int64)),
        (numba_kernels.meet, (int64, RESULTS, int64, int64, int64)),
    ],
    ids=["rounds", "timeouts"],
)
def test_an_lsa_barrier_has_no_call_and_no_stack(kernel, signature, assert_inlined):
    assert_inlined(compile_numba(kernel, signature, 90))


def test_the_example_has_no_call_and_no_stack(example, assert_inlined):
    kernel = example("06_numba/numba_all_reduce.py")["all_reduce"]
    assert_inlined(compile_numba(kernel, (int64, int64, float32[::1]), 90))


@pytest.mark.parametrize(
    ("kernel", "signature"),
    [
        (numba_kernels.round_check("gin"), (int64, int64, RESULTS, int64)),
        (numba_kernels.round_check("hierarchical"), (int64, int64, RESULTS, int64)),
        (numba_kernels.pass_on, (int64, int64, RESULTS)),
        (numba_kernels.count_coops, (int64, RESULTS)),
    ],
    ids=["gin", "hierarchical", "signals", "coops"],
)
def test_every_other_call_links(kernel, signature):
    assert compile_numba(kernel, signature, 90).cubin.startswith(b"\x7fELF")


@cuda.jit
def opens(comm):
    return mn.LsaBarrier(mn.Cta(), comm, 0)


def float_timeout(comm):
    mn.LsaBarrier(mn.Cta(), comm, 0).sync(timeout_ns=1e9)


def no_coop(comm):
    mn.LsaBarrier(comm, 0, 0)


def unequal_types(comm):
    mn.Gin(mn.Cta(), comm).put(0, mn.Symmetric(comm, np.int32), mn.Symmetric(comm, np.int8), 1)


def escapes(comm):
    opens(comm).sync()


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (float_timeout, "'timeout_ns' must be an integer, not float64"),
        (no_coop, "'coop' must be a Coop, not int64"),
        (unequal_types, "cannot copy int8 to int32"),
        (escapes, "cannot leave the function that opened it"),
    ],
)
def test_a_mistake_is_a_compile_error(kernel, message):
    with pytest.raises((errors.TypingError, cuda_errors.TypingError), match=message):
        compile_numba(cuda.jit(kernel), (int64,), 90)


def test_device_classes_refuse_the_host():
    with pytest.raises(TypeError, match="only inside"):
        mn.LsaBarrier(None, 0, 0)
