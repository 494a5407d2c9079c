"""Checks the instructions of kernels.cu's kernels. Usage: test_ptx.py PTXAS FILE.ptx"""

import sys
import unittest
from pathlib import Path

from ptx import PathTest, read_kernels, read_resources

# For each mangled element type, the reductions that its multimem kernel asks of the switch.
REDUCTIONS = {
    "f": {"add.v4.f32"},
    "6__half": {"add.acc::f32.v4.f16x2", "min.v4.f16x2", "max.v4.f16x2"},
    "13__nv_bfloat16": {"add.acc::f32.v4.bf16x2", "min.v4.bf16x2", "max.v4.bf16x2"},
    "i": {"add.s32", "min.s32", "max.s32"},
}
LOAD = "multimem.ld_reduce.relaxed.sys.global."
STORE = "multimem.st.relaxed.sys.global.v4.f32"
SIGNAL = "multimem.red.relaxed.sys"
ALIAS = "fence.proxy.alias"
RELEASE = "fence.release.sys"
ACQUIRE = "fence.acquire.sys"


def kernel_named(part):
    (kernel,) = [kernel for name, kernel in KERNELS.items() if part in name]
    return kernel


class Multimem(PathTest):
    def test_each_type_has_its_reductions_and_halves_add_in_float(self):
        for element, expected in REDUCTIONS.items():
            with self.subTest(element):
                found = kernel_named(f"8multimemI{element}E").opcodes("multimem.ld")
                self.assertEqual(found, {LOAD + suffix for suffix in expected})

    def test_loads_follow_an_acquire_and_an_alias_fence(self):
        for element in REDUCTIONS:
            with self.subTest(element):
                kernel = kernel_named(f"8multimemI{element}E")
                self.assert_passes(kernel, {0}, "griddepcontrol.wait", SIGNAL)
                self.assert_passes(kernel, {0}, "griddepcontrol.wait", LOAD)
                early_acquires = kernel.find(ACQUIRE) & kernel.leading_to(kernel.find(LOAD))
                self.assert_passes(kernel, early_acquires, ALIAS, LOAD)

    def test_stores_precede_an_alias_fence_and_a_barrier_that_releases(self):
        for element in REDUCTIONS:
            with self.subTest(element):
                kernel = kernel_named(f"8multimemI{element}E")
                self.assert_passes(kernel, kernel.find(STORE), ALIAS, RELEASE)
                self.assert_passes(kernel, kernel.find(STORE), RELEASE, SIGNAL)


class Flags(PathTest):
    def test_flag_in_data_has_no_fence_and_no_barrier(self):
        self.assertFalse(kernel_named("flag_in_data").opcodes("fence|membar|bar|ld.acquire"))

    def test_packets_move_as_whole_words_at_system_scope(self):
        self.assertEqual(
            kernel_named("flag_in_data").opcodes(r".*global\.v2\.u64"),
            {"st.relaxed.sys.global.v2.u64", "ld.relaxed.sys.global.v2.u64"},
        )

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


class Registers(unittest.TestCase):
    def test_no_kernel_spills(self):
        stacks = {name: stack for name, (stack, _) in read_resources(PTXAS, PTX, 90).items()}
        self.assertEqual(stacks, dict.fromkeys(KERNELS, 0))


if __name__ == "__main__":
    PTX, PTXAS = Path(sys.argv.pop()), sys.argv.pop()
    KERNELS = read_kernels(PTX.read_text())
    for each in KERNELS.values():
        each.cut_at(r"mark\.notice")  # what a final failure does is no part of a round
    unittest.main()
