"""Checks the instructions of kernels.cu's kernels. Usage: test_ptx.py FILE.ptx"""

import re
import sys
import unittest
from pathlib import Path

# For each mangled element type, the reductions that its multimem kernel asks of the switch.
REDUCTIONS = {
    "f": {"add.v4.f32"},
    "6__half": {"add.acc::f32.v4.f16x2", "min.v4.f16x2", "max.v4.f16x2"},
    "13__nv_bfloat16": {"add.acc::f32.v4.bf16x2", "min.v4.bf16x2", "max.v4.bf16x2"},
    "i": {"add.s32", "min.s32", "max.s32"},
}
LOAD = "multimem.ld_reduce.relaxed.sys.global."
STORE = "multimem.st.relaxed.sys.global.v4.f32"


def opcodes(name):
    """The instructions of the one kernel whose mangled name holds `name`, in program order."""
    (body,) = [entry for entry in PTX.split(".entry ")[1:] if name in entry.split("(")[0]]
    return re.findall(r"^\s*(?:@!?%\w+\s+)?([a-z][\w.:]+)", body, re.MULTILINE)


def outline(name, *prefixes):
    """Which of `prefixes` the kernel's instructions start with, in order and without repeats."""
    steps = []
    for opcode in opcodes(name):
        for prefix in prefixes:
            if opcode.startswith(prefix) and steps[-1:] != [prefix]:
                steps.append(prefix)
    return steps


class Multimem(unittest.TestCase):
    def test_each_type_has_its_reductions_and_halves_add_in_float(self):
        for element, expected in REDUCTIONS.items():
            with self.subTest(element):
                found = {op for op in opcodes(f"8multimemI{element}E") if "ld_reduce" in op}
                self.assertEqual(found, {LOAD + suffix for suffix in expected})

    def test_the_data_moves_between_two_barriers_and_two_alias_fences(self):
        signal = ["fence.release.sys", "multimem.red.relaxed.sys"]
        barrier = [*signal, "fence.acquire.sys"]
        alias = "fence.proxy.alias"
        for element in REDUCTIONS:
            with self.subTest(element):
                steps = outline(f"8multimemI{element}E", "griddepcontrol.wait", *barrier, alias,
                                LOAD, STORE)
                first, last = [i for i, step in enumerate(steps) if step == alias]
                self.assertEqual(steps[0], "griddepcontrol.wait")
                self.assertEqual(set(steps[1:first]), set(barrier))
                self.assertEqual(set(steps[first + 1:last]), {LOAD, STORE})
                self.assertEqual(set(steps[last + 1:]), set(barrier))


class Flags(unittest.TestCase):
    def test_flag_in_data_has_no_fence_and_no_barrier(self):
        self.assertEqual(outline("flag_in_data", "fence", "membar", "bar", "ld.acquire"), [])

    def test_packets_move_as_whole_words_at_system_scope(self):
        pairs = {op for op in opcodes("flag_in_data") if op.endswith("v2.u64") and "global" in op}
        self.assertEqual(pairs, {"st.relaxed.sys.global.v2.u64", "ld.relaxed.sys.global.v2.u64"})

    def test_a_flag_is_released_and_acquired_at_system_scope(self):
        chain = ["fence.release.sys", "st.relaxed.sys", "ld.relaxed.sys", "fence.acquire.sys"]
        self.assertEqual(outline("swap_by_flags", *chain)[:4], chain)


if __name__ == "__main__":
    PTX = Path(sys.argv.pop()).read_text()
    unittest.main()
