"""Finds the links of a barrier's release and acquire chain in a kernel, and where they break.

The chain is: the mark `produce`, coop sync, release fence, flag write; then poll, acquire, coop
sync, the mark `consume`. A barrier of several steps repeats it from coop sync to coop sync.
"""

from collections import defaultdict
from enum import Enum, auto
from typing import NamedTuple

SCOPED = r"\.(relaxed|acquire|release)\."


class Finding(Enum):
    """Something that happens on at least one path."""

    WRITE_BEFORE_COOP_SYNC = auto()
    UNRELEASED_FIRST_WRITE = auto()
    UNRELEASED_LATER_WRITE = auto()
    RELEASE_IN_FIRST_STEP = auto()
    SECOND_RELEASE_IN_A_STEP = auto()
    FENCE_AFTER_POLL = auto()
    UNACQUIRED_POLL = auto()
    CONSUME_BEFORE_COOP_SYNC = auto()


class State(NamedTuple):
    """What a thread has done, for the most part since its last coop sync."""

    relays: bool = False  # since `produce`: it has polled a signal, so a write is a later step's
    synced: bool = False  # likewise
    released: bool = False
    polled: bool = False
    acquired: bool = False
    unacquired: int | None = None  # the last poll, until an acquire follows it


class Chain:
    def __init__(self, kernel, coop_sync=r"bar(rier)?\.(sync|red)"):
        self.kernel = kernel
        self.notice = kernel.cut_at(
            r"mark\.notice"
        )  # what a final failure does: no part of a round
        # The vote that admits a round counts for nothing here: a fence may stand on either side.
        syncs = kernel.find(coop_sync)
        admitting = kernel.reached_from(kernel.find(r"mark\.admission"), avoiding=syncs)
        admitting |= kernel.find(r"mark\.admission")
        votes = {after for p in admitting for after in kernel.instructions[p].successors}
        self.coop_syncs = syncs - votes
        self.fences = kernel.find(r"fence|membar")
        self.release_fences = kernel.find(r"fence\.(release|acq_rel)")
        self.acquire_fences = kernel.find(r"fence\.(acquire|acq_rel)")
        self.acquire_loads = kernel.find(r"ld\.acquire")

        self._clocks = {
            p for p in kernel.find("mov") if "%globaltimer" in kernel.instructions[p].operands
        }
        self._find_flags()
        self.multimem_adds = kernel.find(r"multimem\.red")
        self.signal_posts = kernel.find(r"st\.global\.wt")  # how NCCL hands a signal to its proxy
        self.flag_stores = set()

        # A brief poll, in a loop with no clock, may give up and leave the flag to a later loop.
        # So it needs an acquire on some way out, where other polls need one on every way.
        self._brief_polls = self.polls - kernel.leading_to(self._clocks, avoiding=self.coop_syncs)
        self._acquired = set()
        self._left_unacquired = set()

        self.findings = defaultdict(set)  # and the instructions where
        self._consume = kernel.find(r"mark\.consume")
        assert self._consume, "the kernel has no mark `consume`"
        (produce,) = kernel.find(r"mark\.produce")
        kernel.walk(produce, State(), self._step, self.coop_syncs)
        for poll in self._left_unacquired - (self._brief_polls & self._acquired) - {None}:
            self.findings[Finding.UNACQUIRED_POLL].add(str(kernel.instructions[poll]))

    def _find_flags(self) -> None:
        kernel = self.kernel
        # A flag is compared by subtraction, which tells it from the words of the monitor.
        subtracted = {
            operand
            for position in kernel.find(r"(sub|add)\.s32")
            for operand in kernel.instructions[position].operands[1:]
        }
        self.flag_polls = {
            position
            for position in kernel.find(rf"ld{SCOPED}\w+\.global\.u32")
            if kernel.instructions[position].result in subtracted
        }
        self.signal_polls = kernel.find(rf"ld{SCOPED}\w+\.[bu]64")
        self.polls = self.flag_polls | self.signal_polls

        # Flags are stored before a step's polls. Reports follow a poll, and no poll follows the
        # note. No peer waits for an epoch.
        epochs = {position + 1 for position in kernel.find(r"mark\.epoch")}
        stores = kernel.find(rf"st{SCOPED}\w+\.global\.u32") - epochs
        self._stores = stores & kernel.leading_to(self.polls)

    def _step(self, state, position):
        def note(finding, happened=True):
            if happened:
                self.findings[finding].add(str(self.kernel.instructions[position]))

        if position in self.coop_syncs:
            self._left_unacquired.add(state.unacquired)
            return State(relays=state.relays, synced=True)
        if position in self.polls:
            # After an acquire, a relaxed load repeats a poll or looks for whom to blame.
            acquires = state.acquired or position in self.acquire_loads
            unacquired = state.unacquired if acquires else position
            relays = state.relays or position in self.signal_polls
            return state._replace(
                relays=relays, polled=True, acquired=acquires, unacquired=unacquired
            )
        if position in self.fences and state.polled:
            note(Finding.FENCE_AFTER_POLL)
            if position not in self.acquire_fences:
                return state
            self._acquired.add(state.unacquired)
            return state._replace(acquired=True, unacquired=None)
        if position in self.release_fences:
            # A thread with no part in the first step comes to a later one without a poll.
            follows_a_step = self.signal_polls & self.kernel.leading_to({position})
            note(Finding.RELEASE_IN_FIRST_STEP, not follows_a_step)
            note(Finding.SECOND_RELEASE_IN_A_STEP, state.released)
            return state._replace(released=True)

        stores_flag = position in self._stores and not state.polled
        if stores_flag:
            self.flag_stores.add(position)
        if stores_flag or position in self.multimem_adds or position in self.signal_posts:
            note(Finding.WRITE_BEFORE_COOP_SYNC, not state.synced)
            note(Finding.UNRELEASED_FIRST_WRITE, not state.relays and not state.released)
            note(Finding.UNRELEASED_LATER_WRITE, state.relays and not state.released)
        note(Finding.CONSUME_BEFORE_COOP_SYNC, position in self._consume and state.polled)
        return state


class TallyChain(Chain):
    """Of 64-bit words that senders add to or raise: a grid barrier's tallies, and tile flags."""

    def _find_flags(self) -> None:
        kernel = self.kernel
        # The other loads are not in a loop, or look for whom to blame once the clock has been read.
        early = kernel.reached_from(kernel.find(r"mark\.produce"), avoiding=self._clocks)
        self.flag_polls = self.polls = {
            position
            for position in kernel.find(r"ld\.(\w+\.)*global\.u64") & early
            if position in kernel.reached_from({position}, self._clocks | self.coop_syncs)
        }
        self.signal_polls = set()
        self._stores = kernel.find(r"red\.")
