"""Grid barriers, tile flags, clusters, helper warps and packets order memory as they promise.

Usage: test_primitives.py PTXAS ARCHITECTURE PTX_FILE
"""

import sys
import unittest
from pathlib import Path

from chain import Chain, Finding, TallyChain
from known_bits import GIN_CONTEXTS, NOTICE_ADDRESS, assume
from ptx import Kernel, PathTest, read_kernels, read_resources

ORDERING = r"fence|membar|.*\.(acquire|release|acq_rel)"
CLUSTER_RELEASE = r"fence\.(release|acq_rel)\.cluster"
CLUSTER_ARRIVE = r"barrier\.cluster\.arrive"
CLUSTER_WAIT = r"barrier\.cluster\.wait\.acquire"
BREAKS = (
    Finding.WRITE_BEFORE_COOP_SYNC,
    Finding.UNRELEASED_FIRST_WRITE,
    Finding.UNACQUIRED_POLL,
    Finding.CONSUME_BEFORE_COOP_SYNC,
)
ADD = "red.relaxed.sys.global.add.u64"
PROXY_DESCRIPTOR_BYTES = 128
RAISE = "red.relaxed.sys.global.max.u64"


def kernel_named(name: str) -> Kernel:
    kernel = read_kernels(PTX.read_text(), name)[name]
    kernel.cut_at(r"mark\.notice")  # what a final failure does is no part of a round
    return kernel


def grid_without_gin(name: str) -> TallyChain:
    return TallyChain(assume(kernel_named(name), GIN_CONTEXTS, 0))


class ChainTest(PathTest):
    def assert_unbroken(self, chain: Chain) -> None:
        for finding in (*BREAKS, Finding.SECOND_RELEASE_IN_A_STEP):
            self.assertFalse(chain.findings[finding], finding.name)
        for position in chain.fences | chain.flag_stores | chain.polls:
            self.assertIn("sys", chain.kernel.instructions[position].opcode.split("."))

    def assert_writes(self, chain: Chain, *opcodes: str) -> None:
        found = {chain.kernel.instructions[position].opcode for position in chain.flag_stores}
        self.assertEqual(found, set(opcodes))


class GridBarrier(ChainTest):
    def test_a_sync_releases_before_its_adds_and_acquires_its_polls(self) -> None:
        chain = grid_without_gin("grid_sync")
        self.assert_writes(chain, ADD)
        self.assertTrue(chain.polls)
        self.assert_unbroken(chain)

    def test_an_arrive_releases_and_waits_for_nothing(self) -> None:
        chain = TallyChain(kernel_named("grid_arrive"))
        self.assert_writes(chain, ADD)
        self.assertFalse(chain.polls)
        self.assert_unbroken(chain)

    def test_relaxed_orders_nothing_without_gin(self) -> None:
        chain = grid_without_gin("grid_relaxed")
        self.assertTrue(chain.flag_stores and chain.polls)
        self.assertFalse(chain.kernel.opcodes(ORDERING))

    def test_even_a_relaxed_round_acquires_the_baton_before_it_signals(self) -> None:
        kernel = kernel_named("grid_relaxed")
        self.assertEqual(kernel.opcodes(r"atom.*global\.cas"), {"atom.acquire.sys.global.cas.b64"})
        self.assertLessEqual(
            kernel.find(r"st\.global\.wt"), kernel.reached_from(kernel.find(r"atom.*global\.cas"))
        )
        self.assertEqual({name.split(".")[-1] for name in kernel.opcodes("fence")}, {"sys"})

    def test_earlier_kernels_end_before_it_counts(self) -> None:
        for name in ("grid_sync", "grid_arrive", "tile_set"):
            kernel = kernel_named(name)
            self.assertEqual(bool(kernel.find("griddepcontrol.wait")), ARCHITECTURE >= 90, name)
            if ARCHITECTURE >= 90:
                self.assert_passes(kernel, {0}, "griddepcontrol.wait", r"ld\.\S+\.global\.v2\.u64")


class TileFlags(ChainTest):
    def test_set_and_add_release_before_they_raise(self) -> None:
        for name in ("tile_set", "tile_add"):
            chain = TallyChain(kernel_named(name))
            self.assert_writes(chain, RAISE, ADD)  # a set's add is of 0, and ptxas drops it
            self.assert_unbroken(chain)

    def test_add_wipes_an_older_count_first(self) -> None:
        kernel = kernel_named("tile_add")
        self.assert_passes(kernel, kernel.find(r"mark\.produce"), RAISE, ADD)

    def test_a_wait_acquires_and_neither_writes_nor_releases(self) -> None:
        chain = TallyChain(kernel_named("tile_wait"))
        self.assertTrue(chain.polls)
        self.assert_writes(chain)
        self.assertFalse(chain.release_fences)
        self.assert_unbroken(chain)


class Cluster(ChainTest):
    def test_cluster_barriers_enclose_the_flags_from_sm_90_on(self) -> None:
        kernel = kernel_named("cluster_sync")
        if ARCHITECTURE < 90:
            self.assertFalse(kernel.opcodes(r".*cluster|mapa"))
            return
        produce = kernel.find(r"mark\.produce")
        releases, arrivals = kernel.find(CLUSTER_RELEASE), kernel.find(CLUSTER_ARRIVE)
        # One warp's release serves its CTA only after the CTA has met.
        self.assert_passes(kernel, produce, r"bar(rier)?\.(sync|red)", CLUSTER_RELEASE)
        self.assert_passes(kernel, produce, CLUSTER_ARRIVE, CLUSTER_WAIT)
        waits = kernel.find(CLUSTER_WAIT)
        self.assertLessEqual(arrivals, kernel.reached_from(releases, avoiding=waits))
        self.assertEqual(kernel.opcodes(r"red\."), {"red.relaxed.cluster.shared::cluster.add.u32"})

        for position in releases:  # part of a coop sync, and no release to the peers
            kernel.instructions[position].opcode = "removed"
        chain = Chain(kernel, coop_sync=CLUSTER_WAIT)
        self.assertTrue(chain.flag_stores and chain.flag_polls)
        self.assert_unbroken(chain)


class HelperWarp(ChainTest):
    def setUp(self) -> None:
        # With a notice, the paths of refused calls end there.
        self.kernel = assume(kernel_named("helper_warp"), NOTICE_ADDRESS, 1 << 20)

    def test_the_workers_execute_no_fence(self) -> None:
        theirs = self.kernel.reached_from(self.kernel.find(r"mark\.work"))
        self.assertTrue(self.kernel.find(r"mark\.resume") & theirs)
        self.assertFalse(self.kernel.find(ORDERING) & theirs)

    def test_the_workers_arrive_without_waiting_and_then_vote(self) -> None:
        work, resume = self.kernel.find(r"mark\.work"), r"mark\.resume"
        self.assert_passes(self.kernel, work, r"barrier\.arrive", resume)
        self.assert_passes(
            self.kernel, self.kernel.find(r"barrier\.arrive"), r"barrier\.red", resume
        )
        self.assertFalse(self.kernel.find(r"bar(rier)?\.sync") & self.kernel.reached_from(work))

    def test_the_helper_releases_after_the_cue_and_acquires_before_its_reply(self) -> None:
        chain = Chain(self.kernel)
        self.assertTrue(chain.flag_stores and chain.flag_polls)
        for finding in BREAKS:
            self.assertFalse(chain.findings[finding], finding.name)


class Packets(unittest.TestCase):
    def test_pieces_are_atomic_at_system_scope(self) -> None:
        kernel = kernel_named("packet")
        self.assertEqual(
            kernel.opcodes(r"(ld|st)\..*128"),
            {"ld.relaxed.sys.global.b128", "st.relaxed.sys.global.b128"},
        )
        self.assertFalse(kernel.opcodes(r"ld\.relaxed.*\.v[24]\."), "a vector is not atomic")

    def test_have_no_fence_and_no_barrier(self) -> None:
        self.assertFalse(kernel_named("packet").opcodes(rf"{ORDERING}|bar"))


class EveryKernel(unittest.TestCase):
    def test_has_no_call(self) -> None:
        for name, kernel in read_kernels(PTX.read_text()).items():
            self.assertFalse(kernel.opcodes("call"), name)

    def test_has_no_stack_but_for_the_descriptor_that_nccl_hands_to_its_proxy(self) -> None:
        used = read_resources(PTXAS, PTX, ARCHITECTURE)
        self.assertEqual(used.keys(), read_kernels(PTX.read_text()).keys())
        for name, (stack, _) in used.items():
            if name.startswith("grid_"):
                self.assertLessEqual(stack, PROXY_DESCRIPTOR_BYTES, name)
                self.assertFalse(grid_without_gin(name).kernel.opcodes(r"(ld|st)\.local"), name)
            else:
                self.assertEqual(stack, 0, name)


if __name__ == "__main__":
    PTXAS, ARCHITECTURE, PTX = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
    unittest.main(argv=sys.argv[:1])
