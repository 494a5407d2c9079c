"""Checks the instructions of the library's kernels, and of kernels.cu's.

Usage: test_ptx.py FOLDER FILE.ptx, where the folder has what nvcc kept of the library's build.
"""

import re
import sys
import unittest
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path

from ptx import Kernel, PathTest, read_kernels

SKIPPED = 77

# What the multimem kernel asks of the switch.
REDUCTIONS = {
    *("add.v4.f32", "add.s32", "min.s32", "max.s32"),
    *("add.acc::f32.v4.f16x2", "min.v4.f16x2", "max.v4.f16x2"),
    *("add.acc::f32.v4.bf16x2", "min.v4.bf16x2", "max.v4.bf16x2"),
}
LOAD = "multimem.ld_reduce.relaxed.sys.global."
STORE = "multimem.st.relaxed.sys.global.v4.f32"
SIGNAL = "multimem.red.relaxed.sys"
ALIAS = "fence.proxy.alias"
RELEASE = "fence.release.sys"
ACQUIRE = "fence.acquire.sys"
ANY_RELEASE = r"membar|fence\.(release|acq_rel|sc)|\S*\.(release|acq_rel)\."
SEND = "st.relaxed.sys.global.b128"
RECEIVE = "ld.relaxed.sys.global.b128"
RING = "st.relaxed.sys.global.u64"
HEAR = "ld.acquire.sys.global.u64"
PACK_LOAD = r"ld\.\S*global\S*(v4|b128)"
PUSHING = ("one_shot", "one_shot_norm", "two_shot")
PULLING = ("pull_one_shot", "pull_two_shot")
DEPENDENCIES = "griddepcontrol.wait"
# The most ranks that a kernel serves with straight-line code; 0 is any number.
TEAMS = (2, 4, 8, 0)
# tests/gpu/all_reduce/results_test.cpp aims at this word.
INBOX_MASK = 0xFFB5FE6A


@cache
def library_ptx(source: str) -> str:
    """The newest PTX of a source file for sm_90 or later, or nothing."""
    for path in sorted(KEPT.glob(f"{source}.*ptx"), key=lambda path: -path.stat().st_mtime):
        text = path.read_text()
        if re.search(r"^\.target sm_(9\d|\d{3})", text, re.MULTILINE):
            return text
    return ""


def kernel_in(text: str, part: str) -> Kernel:
    (name,) = [name for name in re.findall(r"\.entry (\w+)", text) if part in name]
    kernel: Kernel = read_kernels(text, name)[name]
    kernel.cut_at(r"mark\.notice")  # what a final failure does is no part of a round
    return kernel


@cache
def library_kernel(source: str, name: str, team: int | None = None) -> Kernel:
    arguments = "" if team is None else f"ILi{team}E"
    return kernel_in(library_ptx(source), f"{len(name)}{name}{arguments}E")


def kernel_named(name: str) -> Kernel:
    return kernel_in(PTX.read_text(), name)


def inbox_kernels(*names: str) -> Iterator[tuple[str, Kernel]]:
    for name, team in product(names, TEAMS):
        if name != "one_shot_norm" or team != 0:
            source = "two_shot" if "two_shot" in name else "one_shot"
            yield f"{name}<{team}>", library_kernel(source, name, team)


class Unfenced(PathTest):
    def test_pushing_kernels_have_no_fence(self) -> None:
        for name, kernel in inbox_kernels(*PUSHING):
            with self.subTest(name):
                self.assertTrue(kernel.find(SEND))
                self.assertEqual(kernel.opcodes(f"fence|{ANY_RELEASE}"), set())

    def test_the_pulling_two_shot_releases_only_before_its_doorbell(self) -> None:
        for name, kernel in inbox_kernels("pull_two_shot"):
            with self.subTest(name):
                self.assertTrue(kernel.find(SEND) and kernel.find(ANY_RELEASE))
                self.assertFalse(kernel.reached_from(kernel.find(RING)) & kernel.find(ANY_RELEASE))

    def test_packs_move_as_whole_words_at_system_scope(self) -> None:
        for name, kernel in inbox_kernels(*PUSHING, *PULLING):
            with self.subTest(name):
                self.assertEqual(kernel.opcodes(r"(ld|st)\..*b128"), {SEND, RECEIVE})

    def test_nothing_is_stored_and_no_pack_is_loaded_before_earlier_kernels_end(self) -> None:
        for name, kernel in inbox_kernels(*PUSHING, *PULLING):
            with self.subTest(name):
                self.assert_passes(kernel, {0}, DEPENDENCIES, rf"st\.\S*global|{PACK_LOAD}|{HEAR}")

    def test_inputs_are_pulled_after_the_doorbells_acquire_and_a_cta_sync(self) -> None:
        for name, kernel in inbox_kernels(*PULLING):
            with self.subTest(name):
                self.assert_passes(kernel, kernel.find(HEAR), r"bar\.sync", PACK_LOAD)

    def test_the_mask_is_the_one_that_the_gpu_test_aims_at(self) -> None:
        kernel = library_kernel("one_shot", "one_shot", 2)
        operands = {kernel.instructions[position].operands[-1] for position in kernel.find("xor")}
        self.assertIn(str(INBOX_MASK - 2**32), operands)


class DependentLaunch(PathTest):
    def test_the_next_kernel_starts_only_after_earlier_ones_end(self) -> None:
        kernels = dict(inbox_kernels(*PUSHING, *PULLING))
        for name, team in product(("staged", "direct"), TEAMS):
            kernels[f"{name}<{team}>"] = library_kernel("fenced", name, team)
        for name in ("multimem", "hierarchical"):
            kernels[name] = library_kernel(name, name)
        for name, kernel in kernels.items():
            with self.subTest(name):
                self.assert_passes(kernel, {0}, DEPENDENCIES, "griddepcontrol.launch_dependents")

    def test_before_its_wait_a_norm_stores_nothing_and_loads_past_the_sms_cache(self) -> None:
        text = library_ptx("norm")
        names = re.findall(r"\.entry (\w*normalize_\w+)", text)
        self.assertTrue(names)
        for name in names:
            with self.subTest(name):
                kernel = kernel_in(text, name)
                self.assert_passes(kernel, {0}, DEPENDENCIES, r"st\.global|ld\.global(?!\.cg)")


class Multimem(PathTest):
    def setUp(self) -> None:
        self.kernel = library_kernel("multimem", "multimem")

    def test_each_type_has_its_reductions_and_halves_add_in_float(self) -> None:
        self.assertEqual(self.kernel.opcodes("multimem.ld"), {LOAD + each for each in REDUCTIONS})

    def test_loads_follow_an_acquire_and_an_alias_fence(self) -> None:
        kernel = self.kernel
        self.assert_passes(kernel, {0}, DEPENDENCIES, SIGNAL)
        self.assert_passes(kernel, {0}, DEPENDENCIES, LOAD)
        early_acquires = kernel.find(ACQUIRE) & kernel.leading_to(kernel.find(LOAD))
        self.assert_passes(kernel, early_acquires, ALIAS, LOAD)

    def test_stores_precede_an_alias_fence_and_a_barrier_that_releases(self) -> None:
        kernel = self.kernel
        self.assert_passes(kernel, kernel.find(STORE), ALIAS, RELEASE)
        self.assert_passes(kernel, kernel.find(STORE), RELEASE, SIGNAL)


class Flags(PathTest):
    def test_a_flag_is_raised_after_a_coop_sync_and_a_release(self):
        kernel = kernel_named("raise_a_flag")
        self.assert_passes(kernel, {0}, r"bar\.(sync|red)", RELEASE)
        self.assert_passes(kernel, {0}, RELEASE, "st.relaxed.sys")

    def test_a_wait_can_acquire_after_each_of_its_polls(self):
        kernel = kernel_named("await_a_flag")
        loads, acquires = kernel.find("ld.relaxed.sys"), kernel.find(ACQUIRE)
        flag = kernel.instructions[min(loads)].operands[1]  # the others read the monitor
        polls = {load for load in loads if kernel.instructions[load].operands[1] == flag}
        self.assertTrue(polls)
        self.assertLessEqual(polls, kernel.leading_to(acquires))
        self.assertLessEqual(acquires, kernel.leading_to(kernel.find("mark.raised")))


if __name__ == "__main__":
    PTX, KEPT = Path(sys.argv.pop()), Path(sys.argv.pop())
    if any(KEPT.glob("*.ptx")) and not library_ptx("multimem"):
        print("skipped: the library is not built for sm_90 or later")
        sys.exit(SKIPPED)
    unittest.main()
