"""The generated code orders memory as the models do.

Usage: test_ordering.py nvcc|bitcode ARCHITECTURE PTX_FILE...
"""

import re
import sys
import unittest
from itertools import product
from pathlib import Path

from chain import Chain, Finding
from known_bits import MULTICAST_ADDRESSES, assume
from ptx import read_kernels

BARRIERS = ("lsa", "gin", "hierarchical")
WEAK_ORDERS = ("relaxed", "acquire", "release")
ORDERS = (*WEAK_ORDERS, "acq_rel")
# NCCL orders the credits of its proxy's queue for its own sake. Muster's words are `.global.u32`.
QUEUE_CREDIT = re.compile(r"\b(ld|st)\.(?:acquire|release)(\.(?:gpu|sys)\.b32)")


class ChainTest(unittest.TestCase):
    orders: tuple[str, ...] = ORDERS
    multicast_address: int | None = None  # if it is known, the paths that it rules out are removed

    @classmethod
    def setUpClass(cls):
        cls.compiler, architecture, *files = sys.argv[1:]
        cls.architecture = int(architecture)
        text = "".join(Path(file).read_text() for file in files)
        kernels = read_kernels(QUEUE_CREDIT.sub(r"\1.relaxed\2", text))
        cls.chains = {}
        for barrier, order in product(BARRIERS, cls.orders):
            kernel = kernels[f"{barrier}_{order}"]
            if cls.multicast_address is not None and barrier != "gin":
                assume(kernel, MULTICAST_ADDRESSES, cls.multicast_address)
            cls.chains[barrier, order] = Chain(kernel)

    def each(self, barriers=BARRIERS, orders=ORDERS):
        return [(f"{b}_{o}", self.chains[b, o]) for b, o in product(barriers, orders)]

    def assert_never(self, finding, barriers=BARRIERS, orders=ORDERS):
        for name, chain in self.each(barriers, orders):
            self.assertFalse(chain.findings[finding], f"{finding.name} in {name}")

    def assert_lacks(self, pattern, barriers=BARRIERS, orders=ORDERS):
        for name, chain in self.each(barriers, orders):
            found = [str(chain.kernel.instructions[p]) for p in chain.kernel.find(pattern)]
            self.assertFalse(found, name)


class Ordering(ChainTest):
    def test_every_link_of_the_chain_is_in_sight(self):
        self.assert_lacks("call")
        for name, chain in self.each(("lsa", "hierarchical")):
            self.assertTrue(chain.flag_stores and chain.flag_polls, name)
        for name, chain in self.each(("gin", "hierarchical")):
            self.assertTrue(chain.signal_posts and chain.signal_polls, name)

    def test_coop_syncs_enclose_the_flags(self):
        self.assert_never(Finding.WRITE_BEFORE_COOP_SYNC)
        self.assert_never(Finding.CONSUME_BEFORE_COOP_SYNC)

    def test_a_release_fence_precedes_the_first_flag(self):
        self.assert_never(Finding.UNRELEASED_FIRST_WRITE, orders=("release", "acq_rel"))

    def test_a_release_fence_precedes_the_flags_of_each_later_step(self):
        self.assert_never(Finding.UNRELEASED_LATER_WRITE, orders=("acquire", "release", "acq_rel"))

    def test_every_poll_is_acquired_before_the_coop_syncs(self):
        self.assert_never(Finding.UNACQUIRED_POLL, orders=("acquire", "acq_rel"))

    def test_fences_flags_and_polls_have_system_scope(self):
        for name, chain in self.each():
            for position in chain.fences | chain.flag_stores | chain.multimem_adds | chain.polls:
                self.assertIn("sys", chain.kernel.instructions[position].opcode.split("."), name)

    def test_a_notice_is_stored_and_fenced_at_system_scope(self):
        for name, chain in self.each():
            opcodes = {instruction.opcode for instruction in chain.notice}
            self.assertLessEqual({"st.relaxed.sys.global.u32", "fence.acq_rel.sys"}, opcodes, name)

    def test_multimem_is_there_from_sm_90_on(self):
        for name, chain in self.each(("lsa", "hierarchical")):
            self.assertEqual(bool(chain.multimem_adds), self.architecture >= 90, name)

    def test_no_fence_is_repeated_or_stronger_than_it_must_be(self):
        self.assert_never(Finding.SECOND_RELEASE_IN_A_STEP)
        self.assert_lacks(r"membar|fence\.sc")
        if self.compiler == "nvcc" and self.architecture >= 90:
            self.assert_lacks(r"fence\.acq_rel|ld\.acquire")


class WithoutMultimem(ChainTest):
    orders = WEAK_ORDERS
    multicast_address = 0

    def test_the_flags_remain_and_the_counter_does_not(self):
        for name, chain in self.each(("lsa", "hierarchical"), self.orders):
            self.assertTrue(chain.flag_stores and chain.flag_polls, name)
            self.assertFalse(chain.multimem_adds, name)

    def test_relaxed_orders_nothing(self):
        self.assert_lacks(r"fence|membar|.*\.(acquire|release|acq_rel)", orders=["relaxed"])

    def test_acquire_alone_does_not_release_on_arrival(self):
        self.assert_never(Finding.RELEASE_IN_FIRST_STEP, orders=["acquire"])
        self.assert_lacks(r".*\.(release|acq_rel)", ["lsa"], ["acquire"])

    def test_release_alone_does_not_acquire(self):
        self.assert_never(Finding.FENCE_AFTER_POLL, ["lsa"], ["release"])
        self.assert_lacks(r".*\.acquire", ["lsa"], ["release"])


class WithMultimem(ChainTest):
    orders = WEAK_ORDERS
    multicast_address = 1 << 20

    def test_every_order_releases_before_its_add_and_acquires_the_counter(self):
        breaks = (
            Finding.UNRELEASED_FIRST_WRITE,
            Finding.UNRELEASED_LATER_WRITE,
            Finding.UNACQUIRED_POLL,
        )
        for name, chain in self.each(("lsa", "hierarchical"), self.orders):
            self.assertEqual(
                bool(chain.multimem_adds and chain.flag_polls), self.architecture >= 90, name
            )
            counter = {
                str(chain.kernel.instructions[p]) for p in chain.multimem_adds | chain.flag_polls
            }
            for finding in breaks if self.architecture >= 90 else ():
                self.assertFalse(chain.findings[finding] & counter, f"{finding.name} in {name}")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
