"""Triton's software pipeliner starts no load before the wait that guards it."""

import re
from unittest import mock

import pytest
import triton
import triton.language as tl
from ahead_of_time import compile_triton
from triton_primitive_kernels import sum_tiles

import muster.triton as mt

STEPS = {
    "wait": r'symbol = "muster_(?:tile_flags_wait|wait_flag|grid_sync)"',
    "load": r"tt\.load .*<bf16>",
    "prefetch": r"async_copy_global_to_local",
    "dot": r"warp_group_dot ",
}


def schedule(kernel, signature):
    """The steps of the pipelined program in order, and the compiled kernel."""
    made, compile_kernel = [], triton.compile

    def keep(*arguments):
        made.append(compile_kernel(*arguments))
        return made[0]

    with mock.patch("triton.compile", keep):
        compiled = compile_triton(kernel, signature, 90)
    pattern = "|".join(f"(?P<{name}>{text})" for name, text in STEPS.items())
    return [found.lastgroup for found in re.finditer(pattern, made[0].asm["ttgir"])], compiled


def schedule_of_sum(how):
    return schedule(sum_tiles, [*["i64"] * 4, "*bf16", "*fp32", "*i32", "i32", "i64", how])


def assert_moves_16_bytes_at_a_time(compiled):
    copies = re.findall(r"cp\.async\.c[ag]\.shared\.global .*?\], (\w+)", compiled.ptx)
    assert set(copies) == {"0x10"}
    assert not re.findall(r"(?:ld|st)\.global\.b16", compiled.ptx)


def test_the_pipeliner_moves_loads_above_the_bare_c_function():
    steps, _ = schedule_of_sum("raw")
    assert steps.index("prefetch") < steps.index("wait")


@pytest.mark.parametrize("how", ["pointer", "tensor", "tuple", "guarded word"])
def test_a_guarded_wait_moves_ahead_with_its_loads(how, assert_inlined):
    steps, compiled = schedule_of_sum(how)
    tile = ["prefetch", "prefetch"]
    assert steps == ["wait", *tile, "wait", *tile, "wait", "dot", *tile]
    assert compiled.ptx.index("ld.acquire.sys") < compiled.ptx.index("cp.async.cg")
    assert_moves_16_bytes_at_a_time(compiled)
    assert_inlined(compiled)


@pytest.mark.parametrize("how", ["no guard", "word"])
def test_a_loop_with_an_unguarded_wait_is_not_pipelined(how):
    assert schedule_of_sum(how)[0] == ["wait", "load", "load", "dot"]


@triton.jit
def square_each_round(comm, window, output, rounds, meets: tl.constexpr):
    square = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros([64, 64], tl.float32)
    barrier = mt.GridBarrier(comm)
    for k in tl.range(rounds, num_stages=3):
        if meets:
            barrier = barrier.sync()
        tile = tl.load(mt.Symmetric(window, tl.bfloat16).peer(k % mt.size(comm)) + square)
        total = tl.dot(tile, tile, total)
    tl.store(output + square, total)


def test_a_loop_over_peers_is_pipelined_unless_it_holds_a_grid_barrier():
    def steps(meets):
        return schedule(square_each_round, ["i64", "i64", "*fp32", "i32", meets])[0]

    assert steps(False) == ["prefetch", "prefetch", "dot", "prefetch"]
    assert steps(True) == ["wait", "load", "dot"]


@pytest.mark.parametrize("ranks", [2, 8])
def test_the_fused_gemm_waits_within_its_pipeline_before_it_fetches(ranks, example, assert_inlined):
    kernel = example("05_triton/all_gather_gemm.py")["all_gather_gemm"]
    steps, compiled = schedule(kernel, [*["i64"] * 3, *["*bf16"] * 3, "*i32", ranks])
    tile = ["prefetch", "prefetch"]
    assert steps == ["load", *tile, *tile, "wait", "dot", *tile]
    assert_moves_16_bytes_at_a_time(compiled)
    assert_inlined(compiled)
