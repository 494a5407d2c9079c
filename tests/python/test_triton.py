"""Triton kernels compile to cubins with no GPU, and mistakes in them do not."""

import os
import re

import pytest
import triton
import triton.language as tl
import triton_kernels
import triton_primitive_kernels
from ahead_of_time import compile_triton
from triton.compiler import CompilationError

import muster
import muster.triton as mt
from muster import _tags

pytestmark = pytest.mark.filterwarnings("error:.*only the number counts")
DECLARED = tl.constexpr(muster.declared_team(0))


@pytest.mark.parametrize(("architecture", "warps"), [(80, 1), (90, 4), (100, 8)])
def test_an_lsa_barrier_has_no_call_and_no_stack(architecture, warps, assert_inlined):
    signature = ["i64", "i64", "*i32", "i32", "lsa"]
    compiled = compile_triton(triton_kernels.round_check, signature, architecture, num_warps=warps)
    assert_inlined(compiled)
    assert ("multimem.red" in compiled.ptx) == (architecture >= 90)


@pytest.mark.parametrize(
    ("kernel", "signature"),
    [
        (triton_kernels.round_check, ["i64", "i64", "*i32", "i32", "gin"]),
        (triton_kernels.round_check, ["i64", "i64", "*i32", "i32", "hierarchical"]),
        (triton_kernels.meet, ["i64", "*i32", "i32", "i64", "i32"]),
        (triton_kernels.pass_on, ["i64", "i64", "*i32"]),
        (triton_kernels.tagged_rounds, ["i64", "*i32", "i64", "lsa"]),
        (triton_kernels.tagged_rounds, ["i64", "*i32", "i32", "hierarchical"]),
        (triton_kernels.flag_ring, ["i64", "i64", "*i32"]),
        (triton_primitive_kernels.grid_rounds, ["i64", "i64", "*i32", "i32", True]),
        (triton_primitive_kernels.send_tiles, [*["i64"] * 4, "*i32", "i32", "i32"]),
    ],
    ids=[
        *("gin", "hierarchical", "timeouts", "signals", "lsa tags", "hierarchical tags", "flags"),
        *("grid", "tile flags"),
    ],
)
def test_nothing_of_musters_is_left_unresolved(kernel, signature):
    assert not re.findall(r"\.func.*muster_", compile_triton(kernel, signature, 90).ptx)


@pytest.mark.parametrize(
    ("file", "name", "signature"),
    [
        ("triton_all_reduce.py", "all_reduce", ["i64", "i64", "*fp32", "*i32", "i32", 1024]),
        (
            "fused_rms_norm.py",
            "all_reduce_rms_norm",
            ["i64", "i64", "*bf16", "*bf16", "*bf16", "*i32", "i32", "i32", 4096],
        ),
    ],
)
def test_the_examples_load_16_bytes_at_a_time(file, name, signature, example, assert_inlined):
    compiled = compile_triton(example(f"05_triton/{file}")[name], signature, 90)
    assert_inlined(compiled)
    masked_loads = re.findall(r"@%p\d+ ld\.global(\S+)", compiled.ptx)
    assert masked_loads
    assert all(".v4" in load for load in masked_loads)


@triton.jit
def store_after_a_barrier(comm, output, meets: tl.constexpr):
    if meets:
        barrier = mt.LsaBarrier(comm, 0)
        barrier = barrier.sync()
    tl.store(output, 1)


def test_linking_adds_under_a_second(monkeypatch):
    monkeypatch.setenv("TRITON_ALWAYS_COMPILE", "1")

    def seconds(meets, **options):
        start = sum(os.times()[:4])  # processor time, ptxas's too: the machine may be busy
        compile_triton(store_after_a_barrier, ["i64", "*i32", meets], 90, **options)
        return sum(os.times()[:4]) - start

    without = min(seconds(False, extern_libs={}) for _ in range(2))
    added = min(seconds(True) for _ in range(2)) - without
    print(f"Triton {triton.__version__}: Muster adds {added:.2f} s to {without:.2f} s")
    assert added < 1


def instructions(kernel, *signature):
    ptx = compile_triton(kernel, list(signature), 90).ptx
    return re.findall(r"^\t[@a-z].*;", ptx, flags=re.MULTILINE)


@triton.jit
def timed(comm, output, timeout_ns: tl.constexpr, at_run_time: tl.constexpr):
    timeout = tl.full([], timeout_ns, tl.int32) if at_run_time else timeout_ns
    tl.store(output, mt.LsaBarrier(comm, 0).sync(timeout_ns=timeout).status().bits())


def test_a_negative_timeout_is_no_limit():
    unlimited = instructions(timed, "i64", "*i32", muster.NO_TIMEOUT, False)
    assert instructions(timed, "i64", "*i32", -5, False) == unlimited
    assert instructions(timed, "i64", "*i32", -5, True) == unlimited
    assert instructions(timed, "i64", "*i32", 5, False) != unlimited


@triton.jit
def tagged(comm, output, tag: tl.constexpr, dtype: tl.constexpr, order: tl.constexpr):
    barrier = mt.LsaBarrier(comm, 0)
    if dtype is None:
        barrier = barrier.arrive(order, tag)
    else:
        barrier = barrier.arrive(order, tl.full([], tag, dtype))
    tl.store(output, barrier.status().bits())


def arrival(tag, dtype=None, order=muster.Order.ACQ_REL):
    return instructions(tagged, "i64", "*i32", tag, dtype, order)


def test_any_32_bits_are_a_tag_whatever_their_type():
    expected = arrival(2**31)
    assert arrival(-(2**31)) == arrival(-(2**31), tl.int32) == expected
    assert arrival(-(2**31), tl.int64) == arrival(2**31, tl.uint64) == expected
    assert expected != arrival(0) != arrival(None)


@pytest.mark.parametrize(
    ("tag", "dtype"), [(2**32, tl.int64), (-(2**31) - 1, tl.int64), (2**64 - 1, tl.uint64)]
)
def test_a_longer_tag_is_refused(tag, dtype):
    assert arrival(tag, dtype) == arrival(tag % 2**32, order=_tags.REFUSED | 3)


@triton.jit
def mix_up(comm, which: tl.constexpr):
    if which == "hierarchy":
        mt.Barrier(comm, 0, muster.Team.LSA)
    if which == "team":
        mt.size(comm, muster.Hierarchy.WORLD)
    if which == "index":
        mt.abi.lsa_barrier(DECLARED, DECLARED)
    if which == "order":
        mt.LsaBarrier(comm, 0).arrive(muster.Fence.NONE).status()
    if which == "role":
        mt.TileFlags(comm, mt.FlagSet(mt.Symmetric(comm, tl.int8), 1), muster.Order.ACQUIRE)


@pytest.mark.parametrize(
    ("which", "given"),
    [
        ("hierarchy", "Team"),
        ("team", "Hierarchy"),
        ("index", "Team"),
        ("order", "Fence"),
        ("role", "Order"),
    ],
)
def test_a_constant_of_another_kind_warns(which, given, monkeypatch):
    monkeypatch.setenv("TRITON_ALWAYS_COMPILE", "1")
    with pytest.warns(UserWarning, match=f"'{which}' takes .* given a muster.{given},") as caught:
        compile_triton(mix_up, ["i64", which], 90)
    assert len(caught) == 1


@triton.jit
def query(comm, output, team: tl.constexpr):
    tl.store(output, mt.size(comm, team) + mt.barriers(comm) * mt.gin_contexts(comm))


def test_a_constant_of_another_kind_keeps_its_meaning(monkeypatch):
    monkeypatch.setenv("TRITON_ALWAYS_COMPILE", "1")
    with pytest.warns(UserWarning, match="given a muster.Hierarchy"):
        mixed_up = instructions(query, "i64", "*i32", muster.declared_hierarchy(2))
    assert mixed_up == instructions(query, "i64", "*i32", 3)
    assert mixed_up != instructions(query, "i64", "*i32", 4)


@triton.jit
def mistake(comm, which: tl.constexpr):
    barrier = mt.LsaBarrier(comm, 0)
    words = mt.Symmetric(comm, tl.int32)
    if which == "index":
        barrier = mt.LsaBarrier(comm, tl.arange(0, 4))
    if which == "peer":
        words.peer(tl.arange(0, 2))
    if which == "raw":
        mt.abi.team_size(comm + tl.zeros([1], tl.int64), 0)
    if which == "dropped":
        barrier.sync()
    if which == "float":
        barrier = barrier.sync(timeout_ns=1e9)
    if which == "negative":
        barrier = mt.LsaBarrier(comm, -5)
    if which == "pointer":
        mt.rank(words.local())
    if which == "types":
        mt.Gin(comm).put(0, words, mt.Symmetric(comm, tl.float16), 1)
    if which == "tuple":
        mt.Symmetric((comm, 0, 0))
    if which == "tensor's type":
        mt.Symmetric((comm, 1, words.local()), tl.float32)
    if which == "long tag":
        barrier = barrier.sync(tag=2**32)
    if which == "float tag":
        barrier = barrier.sync(tag=1.5)
    if which == "flag":
        mt.raise_flag(comm, mt.Symmetric(comm, tl.int64).local(), 1)
    if which == "arity":
        mt.abi.team_size(comm)
    if which == "grid tag":
        mt.GridBarrier(comm).sync(tag=1).status()
    if which == "storage":
        mt.FlagSet(comm, 4)
    if which == "flag set":
        mt.TileFlags(comm, words)
    if which == "dropped wait":
        mt.TileFlags(comm, mt.FlagSet(words, 4)).wait(0, guard=words.local())
    if which == "guard":
        mt.wait_flag(comm, words.local(), 1, guard=(words.local(), comm))
    if which == "empty guard":
        mt.wait_flag(comm, words.local(), 1, guard=())


@pytest.mark.parametrize(
    ("which", "options", "message"),
    [
        ("index", {}, r"'index' must be a scalar, not a tensor of shape \[4\]"),
        ("peer", {}, "'lsa_rank' must be a scalar"),
        ("raw", {}, "'comm' must be a scalar"),
        ("dropped", {}, "barrier = barrier.sync"),
        ("float", {}, "'timeout_ns' must be an integer"),
        ("negative", {}, "'index' is -5"),
        ("pointer", {}, "'comm' must be an integer, not pointer"),
        ("types", {}, "cannot copy fp16 to int32"),
        ("tuple", {}, "'window' must be a Buffer.window or a Buffer.position"),
        ("tensor's type", {}, "'dtype' is fp32, but the tensor is of int32"),
        ("long tag", {}, "'tag' is 4294967296, which does not fit in 32 bits"),
        ("float tag", {}, "'tag' must be an integer"),
        ("flag", {}, "'flag' must be one pointer to a 32-bit integer"),
        ("arity", {}, r"muster_team_size takes \(comm, team\)"),
        ("grid tag", {}, "a GridBarrier takes no tag"),
        ("storage", {}, "'storage' must be a Symmetric"),
        ("flag set", {}, "'flag_set' must be a FlagSet"),
        ("dropped wait", {}, "A wait can fail"),
        ("guard", {}, "'guard' must be a pointer, .* not int64"),
        ("empty guard", {}, "'guard' must be a pointer"),
        ("none", {"extern_libs": {}}, "launch this kernel with extern_libs="),
        ("none", {"num_ctas": 2}, "num_ctas=1"),
    ],
)
def test_a_mistake_is_a_compile_error(which, options, message):
    with pytest.raises(CompilationError, match=message):
        compile_triton(mistake, ["i64", which], 90, **options)
