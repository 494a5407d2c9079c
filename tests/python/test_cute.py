"""Kernels of the CuTe DSL compile to cubins with no GPU, and mistakes in them do not."""

import re

import cute_kernels
import cutlass
import pytest
from ahead_of_time import compile_cute
from cutlass import Float32, Int8, Int32, Int64, Uint32, Uint64, cute
from cutlass.cutlass_dsl import CuTeDSL

import muster
import muster.cute as mc
from muster import _cute_compiler, _tags

pytestmark = pytest.mark.filterwarnings("error:.*only the number counts")


def kernel_of(body):
    """A kernel that stores what `body(comm)` returns."""

    @cute.kernel
    def kernel(comm: Uint64, result: cute.Pointer):
        result[0] = Int64(body(comm))

    return kernel


def instructions(body):
    ptx = compile_cute(kernel_of(body), [Uint64, [Int64]], 90, 128).ptx
    return re.findall(r"^\s*(?!ld\.param)[@a-z].*;", ptx, flags=re.MULTILINE)


def at_run_time(number):
    """A value that the DSL does not know, though the optimiser does."""
    return type(number)(number.ir_value())


def barrier(comm):
    return mc.LsaBarrier(mc.Cta(), comm, 0)


def storage(comm, dtype=Int32):
    return mc.Symmetric(comm, dtype)


@pytest.mark.parametrize("kernel", cute_kernels.WITHOUT_A_STACK, ids=lambda kernel: kernel.__name__)
def test_a_primitive_within_the_lsa_team_has_no_call_and_no_stack(kernel, assert_inlined):
    assert_inlined(compile_cute(kernel, cute_kernels.SIGNATURE, 90, cute_kernels.THREADS))


def test_the_example_has_no_call_and_no_stack(assert_inlined):
    assert_inlined(cute_kernels.compile_example(90))


def test_the_examples_host_compiles_its_launch(example):
    def pointer(dtype):
        return cute.runtime.make_ptr(dtype, 2**40, cutlass.AddressSpace.gmem)

    arguments = Uint64(2**40), Uint64(2**41), pointer(Float32), Int32(5), pointer(Uint32)
    launch = example("11_cute/cute_all_reduce.py")["launch"]
    compiled = cute.compile(launch, *arguments, options="--gpu-arch sm_90")
    assert ["all_reduce" in name for name in compiled.kernel_info] == [True]


def test_a_negative_timeout_is_no_limit():
    def timed(timeout_ns):
        return instructions(lambda comm: barrier(comm).sync(timeout_ns=timeout_ns()).bits())

    unlimited = timed(lambda: muster.NO_TIMEOUT)
    assert timed(lambda: -5) == timed(lambda: at_run_time(Int32(-5))) == unlimited
    assert unlimited != timed(lambda: 5)


def arrival(kind, tag, order=3):
    def body(comm):
        given = tag if kind is int else at_run_time(kind(tag))
        return barrier(comm).arrive(order, given).bits()

    return instructions(body)


def test_any_32_bits_are_a_tag_whatever_their_type():
    expected = arrival(int, 2**31)
    assert arrival(int, -(2**31)) == arrival(Int32, -(2**31)) == arrival(Uint32, 2**31) == expected
    assert expected != arrival(int, 0) != arrival(int, None)


@pytest.mark.filterwarnings("ignore:(?s).*does not fit")
@pytest.mark.parametrize(
    ("kind", "tag"), [(int, 2**32), (Int64, -(2**31) - 1), (Uint64, 2**64 - 1)]
)
def test_a_longer_tag_is_refused(kind, tag):
    assert arrival(kind, tag) == arrival(int, tag % 2**32, order=_tags.REFUSED | 3)


def test_an_offset_counts_elements_in_either_direction():
    def address(move, dtype):
        return instructions(lambda comm: move(storage(comm, dtype)).local().toint())

    there_and_back = address(lambda place: place.offset(5).offset(at_run_time(Int32(-2))), Float32)
    assert there_and_back == address(lambda place: place.offset(12), Int8)
    assert there_and_back != address(lambda place: place.offset(3), Int8)


def test_a_constant_of_another_kind_warns_at_its_line():
    def body(comm):
        return mc.size(comm, muster.Hierarchy.LSA)

    with pytest.warns(UserWarning, match="'team' takes a muster.Team") as caught:
        instructions(body)
    assert [(w.filename, w.lineno) for w in caught] == [
        (__file__, body.__code__.co_firstlineno + 1)
    ]


def test_the_dsls_cache_tells_two_builds_of_the_library_apart(monkeypatch):
    """Its key is a hash of the traced module."""
    modules = []
    with CuTeDSL._get_dsl().trace_finalize_hooks(
        lambda _dsl, module, _name: modules.append(str(module))
    ):
        instructions(mc.rank)
    assert _cute_compiler._DIGEST in modules[0]


def packets(comm, dtype):
    return mc.PacketMailbox(comm, mc.Packets(storage(comm), 1, dtype), 0)


def tensor(shape, dtype=Float32):
    return cute.make_rmem_tensor(shape, dtype)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda c: barrier(c).sync(timeout_ns=1e9), "'timeout_ns' must be an integer, not float"),
        (lambda c: barrier(c).sync(tag=Float32(1)), "'tag' must be an integer, not Float32"),
        (lambda c: bool(barrier(c).sync()), "a Status is no condition"),
        (lambda c: barrier(Int32(c)), "'comm' has only 32 bits"),
        (lambda c: storage(Int32(c)), "'window' has only 32 bits"),
        (lambda c: mc.LsaBarrier(c, 0, 0), "'coop' must be a Coop, not Uint64"),
        (lambda c: mc.abi.team_size(c), r"muster_team_size takes \(comm, team\)"),
        (lambda c: storage(c, float).local(), "'dtype' must be a type of whole bytes"),
        (lambda c: storage(c, cutlass.Int4).offset(1), "'dtype' must be a type of whole bytes"),
        (lambda c: mc.raise_flag(mc.Cta(), c, storage(c, Int64).local(), 1), "a 32-bit integer"),
        (
            lambda c: mc.Gin(mc.Cta(), c).put(0, storage(c), storage(c, Int8), 1),
            "copy Int8 to Int32",
        ),
        (lambda c: mc.GridBarrier(mc.Cta(), c).sync(tag=1), "a GridBarrier takes no tag"),
        (lambda c: mc.HelperWarp(c).serve(mc.Warp()), "'barrier' must be a barrier"),
        (lambda c: mc.HelperWarp(c).serve(barrier(c), fence=1), "an LsaBarrier takes no fence"),
        (lambda c: mc.Cluster(tensor(1)), "'shared_word' must be .* of Int32 or Uint32"),
        (lambda c: packets(c, (Float32, 13)), "up to 48, but .* has 52"),
        (lambda c: packets(c, (Float32, 2)).send(1), "'value' must have 2 numbers, not 1"),
        (lambda c: packets(c, (Float32, 2)).receive(tensor((8, 2))), "contiguous, row-major"),
    ],
)
def test_a_mistake_is_a_compile_error(body, message):
    with pytest.raises(TypeError, match=message):
        instructions(body)


def test_device_classes_refuse_the_host():
    with pytest.raises(TypeError, match="LsaBarrier can be used only inside"):
        mc.LsaBarrier(None, 0, 0)
