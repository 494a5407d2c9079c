"""Numba kernels link to cubins with no GPU, and mistakes in them do not."""

import re

import numba_kernels
import numpy as np
import pytest
from ahead_of_time import compile_numba
from numba import cuda
from numba.core import errors
from numba.cuda.core import errors as cuda_errors
from numba.cuda.types import UniTuple, float32, int32, int64, uint32

import muster
import muster.numba as mn
from muster import _tags

pytestmark = pytest.mark.filterwarnings("error:.*only the number counts")
DECLARED = muster.declared_team(0)
RESULTS = int32[::1]


@pytest.mark.parametrize(
    ("kernel", "signature"),
    [
        (numba_kernels.round_check("lsa"), (int64, int64, RESULTS, int64)),
        (numba_kernels.meet, (int64, RESULTS, int64, int64, int64)),
        (numba_kernels.tagged_rounds("lsa"), (int64, RESULTS, int64)),
        (numba_kernels.flag_ring, (int64, int64, RESULTS)),
    ],
    ids=["rounds", "timeouts", "tags", "flags"],
)
def test_an_lsa_barrier_has_no_call_and_no_stack(kernel, signature, assert_inlined):
    assert_inlined(compile_numba(kernel, signature, 90))


@pytest.mark.parametrize(
    ("name", "rest"),
    [
        ("cluster_rounds", (int64,)),
        ("helped_rounds", (int64,)),
        ("tiles", (int64,)),
        ("mail", (int64[:, ::1], float32[:, :, :, ::1])),
    ],
)
def test_a_primitive_within_the_lsa_team_has_no_call_and_no_stack(name, rest, assert_inlined):
    assert_inlined(compile_numba(getattr(numba_kernels, name), (int64, int64, *rest), 90))


def test_the_example_has_no_call_and_no_stack(example, assert_inlined):
    kernel = example("06_numba/numba_all_reduce.py")["all_reduce"]
    assert_inlined(compile_numba(kernel, (int64, int64, float32[::1], uint32[::1]), 90))


@cuda.jit
def grid_arrival(comm, results):
    """A wait would bring in the hierarchical barrier, which is slow to link."""
    results[0] = mn.GridBarrier(mn.Cta(), comm).arrive().bits()


@pytest.mark.parametrize(
    ("kernel", "signature"),
    [
        (numba_kernels.round_check("gin"), (int64, int64, RESULTS, int64)),
        (numba_kernels.round_check("hierarchical"), (int64, int64, RESULTS, int64)),
        (numba_kernels.pass_on, (int64, int64, RESULTS)),
        (numba_kernels.count_coops, (int64, RESULTS)),
        (grid_arrival, (int64, RESULTS)),
    ],
    ids=["gin", "hierarchical", "signals", "coops", "grid"],
)
def test_every_other_call_links(kernel, signature):
    assert compile_numba(kernel, signature, 90).cubin.startswith(b"\x7fELF")


def instructions(kernel):
    ptx = compile_numba(cuda.jit(kernel), (int64, RESULTS), 90).ptx
    return re.findall(r"^\s*(?!ld\.param)[@a-z].*;", ptx, flags=re.MULTILINE)


def test_a_negative_timeout_is_no_limit():
    def timed(timeout_ns):
        def kernel(comm, results):
            results[0] = mn.LsaBarrier(mn.Cta(), comm, 0).sync(timeout_ns=timeout_ns).bits()

        return instructions(kernel)

    assert timed(np.int32(-5)) == timed(muster.NO_TIMEOUT) != timed(5)


def test_a_helper_warp_is_by_default_the_last():
    def by_default(comm, results):
        results[0] = mn.HelperWarp(comm).is_helper()

    def last(comm, results):
        results[0] = mn.HelperRoles.last_warp().is_helper()

    def first(comm, results):
        results[0] = mn.HelperWarp(comm, mn.HelperRoles(0, 1, 3)).is_helper()

    assert instructions(by_default) == instructions(last) != instructions(first)


def arrival(tag, order=3):
    def kernel(comm, results):
        results[0] = mn.LsaBarrier(mn.Cta(), comm, 0).arrive(order, tag).bits()

    return instructions(kernel)


def test_any_32_bits_are_a_tag_whatever_their_type():
    expected = arrival(2**31)
    assert arrival(-(2**31)) == arrival(np.int32(-(2**31))) == expected
    assert expected != arrival(0) != arrival(None)


@pytest.mark.parametrize("tag", [2**32, -(2**31) - 1, np.uint64(2**64 - 1)])
def test_a_longer_tag_is_refused(tag):
    assert arrival(tag) == arrival(int(tag) % 2**32, order=_tags.REFUSED | 3)


def test_a_constant_of_another_kind_warns_at_its_line():
    def kernel(comm, results):
        mn.Barrier(mn.Cta(), comm, 0, muster.Team.LSA)
        mn.GinBarrier(mn.Cta(), comm, DECLARED, DECLARED)
        mn.LsaBarrier(mn.Cta(), comm, 0).arrive(muster.Fence.NONE)

    with pytest.warns(Warning, match="only the number counts") as caught:
        instructions(kernel)
    found = {
        (warning.lineno - kernel.__code__.co_firstlineno, *words)
        for warning in caught
        if warning.filename == __file__
        for words in re.findall(r"'(\w+)' takes .* given a muster.(\w+)", str(warning.message))
    }
    assert found == {(1, "hierarchy", "Team"), (2, "index", "Team"), (3, "order", "Fence")}


def test_a_constant_of_another_kind_keeps_its_meaning():
    def query(team):
        def kernel(comm, results):
            results[0] = mn.size(comm, team) + mn.barriers(comm) * mn.gin_contexts(comm)

        return instructions(kernel)

    with pytest.warns(Warning, match="'team' takes a muster.Team, but was given a muster.Hier"):
        mixed_up = query(muster.declared_hierarchy(2))
    assert mixed_up == query(3) != query(4)


def test_a_declared_team_still_serves_as_an_integer():
    def kernel(comm, results):
        team = DECLARED if results[0] == DECLARED else 1
        results[0] = mn.size(comm, team) + mn.size(comm, DECLARED + 1) + int(DECLARED)
        results[DECLARED] = max(DECLARED, results[1]) + int32(DECLARED)
        results[2] = (DECLARED, 1)[results[0]] + mn.abi.team_size(comm, DECLARED)

    assert instructions(kernel)


@cuda.jit
def opens(comm):
    return mn.LsaBarrier(mn.Cta(), comm, 0)


@cuda.jit
def helps(comm):
    return mn.HelperWarp(comm)


def float_timeout(comm):
    mn.LsaBarrier(mn.Cta(), comm, 0).sync(timeout_ns=1e9)


def float_tag(comm):
    mn.LsaBarrier(mn.Cta(), comm, 0).sync(tag=1.5)


def long_flag(comm):
    mn.raise_flag(mn.Cta(), comm, mn.Symmetric(comm, np.int64).local(), 1)


def no_coop(comm):
    mn.LsaBarrier(comm, 0, 0)


def unequal_types(comm):
    mn.Gin(mn.Cta(), comm).put(0, mn.Symmetric(comm, np.int32), mn.Symmetric(comm, np.int8), 1)


def escapes(comm):
    opens(comm).sync()


def tagged_grid(comm):
    mn.GridBarrier(mn.Cta(), comm).sync(tag=1)


def helper_escapes(comm):
    helps(comm).arrive()


def serves_a_coop(comm):
    mn.HelperWarp(comm).serve(mn.Warp())


def serves_a_fence(comm):
    mn.HelperWarp(comm).serve(mn.LsaBarrier(mn.Warp(), comm, 0), fence=muster.Fence.PUT)


def no_roles(comm):
    mn.HelperWarp(comm, 3)


def short_mbarrier(comm):
    mn.MbarrierPhase(cuda.shared.array(1, np.int32), 0)


def no_shared_word(comm):
    mn.Cluster(comm)


def no_flag_set(comm):
    mn.TileFlags(mn.Cta(), comm, mn.Symmetric(comm, np.int8))


def packets_of(dtype):
    def kernel(comm):
        mailbox = mn.PacketMailbox(comm, mn.Packets(mn.Symmetric(comm, np.int8), 1, dtype), 0)
        mailbox.exchange((1, 2), cuda.local.array((8, 2), np.float32))

    return kernel


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (float_timeout, "'timeout_ns' must be an integer, not float64"),
        (float_tag, "'tag' must be an integer, not float64"),
        (long_flag, "'flag' must be a Symmetric's pointer to a 32-bit integer"),
        (no_coop, "'coop' must be a Coop, not int64"),
        (unequal_types, "cannot copy int8 to int32"),
        (escapes, "cannot leave the function that opened it"),
        (helper_escapes, "cannot leave the function that opened it"),
        (tagged_grid, "a GridBarrier takes no tag"),
        (serves_a_coop, "'barrier' must be a barrier, not muster.Coop"),
        (serves_a_fence, "an LsaBarrier takes no fence"),
        (no_roles, "'roles' must be a HelperRoles, not"),
        (short_mbarrier, "'mbarrier' must be a contiguous array of int64 or uint64"),
        (no_shared_word, "'shared_word' must be a contiguous array of int32 or uint32, not int64"),
        (no_flag_set, "'flag_set' must be a FlagSet, not muster.Symmetric"),
        (packets_of(16), "'dtype' must be a type such as"),
        (packets_of(np.int16), "multiple of 4 bytes, up to 48, but int16 has 2"),
        (packets_of(UniTuple(float32, 13)), "multiple of 4 bytes, up to 48, but .* has 52"),
        (packets_of(np.float32), "'value' must be a float32, not"),
        (packets_of(UniTuple(int32, 2)), "'values' must be a contiguous array of int32, not"),
    ],
)
def test_a_mistake_is_a_compile_error(kernel, message):
    with pytest.raises((errors.TypingError, cuda_errors.TypingError), match=message):
        compile_numba(cuda.jit(kernel), (int64,), 90)


def test_device_classes_refuse_the_host():
    with pytest.raises(TypeError, match="only inside"):
        mn.LsaBarrier(None, 0, 0)
