"""Kernels on grid barriers and tile flags."""

import triton
import triton.language as tl
from triton_kernels import LIMIT_NS, WORDS, meet_in_two_steps

import muster
import muster.triton as mt

SIDE = tl.constexpr(64)
TILE = tl.constexpr(SIDE.value**2)


@triton.jit
def grid_rounds(comm, window, results, rounds, split: tl.constexpr):
    """Each program reads what the next program of the next LSA rank wrote.

    results: wrong words, the gravest status.
    """
    program, programs = tl.program_id(0), tl.num_programs(0)
    me = mt.rank(comm, muster.Team.LSA)
    peer, other = (me + 1) % mt.size(comm, muster.Team.LSA), (program + 1) % programs
    words = tl.arange(0, WORDS)
    barrier = mt.GridBarrier(comm)
    for count in range(1, rounds + 1):
        rows = mt.Symmetric(window, tl.int32).offset(count % 2 * programs * WORDS)
        tl.store(
            rows.local() + program * WORDS + words, (count * 100 + me) * 1000 + program + words
        )
        if barrier.status().ok():
            barrier = meet_in_two_steps(barrier) if split else barrier.sync(timeout_ns=LIMIT_NS)
        found = tl.load(rows.peer(peer) + other * WORDS + words)
        wrong = found != (count * 100 + peer) * 1000 + other + words
        tl.atomic_add(results, tl.sum(wrong.to(tl.int32)))
    tl.atomic_max(results + 1, barrier.status().bits().to(tl.int32))


@triton.jit
def open_flags(comm, window, count, role: tl.constexpr):
    """They lie 16 bytes into the window."""
    return mt.TileFlags(comm, mt.FlagSet(mt.Symmetric(window, tl.int32).offset(4), count), role)


@triton.jit
def send_tiles(comm, window, flag_window, word_window, results, tiles, pause_ns):
    """Fills the next LSA rank's tile k with epoch + k. Flags are set and counted in turn."""
    flags = open_flags(comm, flag_window, tiles, muster.FlagRole.PRODUCER)
    peer = (mt.rank(comm, muster.Team.LSA) + 1) % mt.size(comm, muster.Team.LSA)
    gravest = (~flags.valid()).to(tl.uint32)
    for k in range(tiles):
        start = tl.extra.cuda.globaltimer()
        while tl.extra.cuda.globaltimer() - start < pause_ns:
            pass
        tile = mt.Symmetric(window, tl.bfloat16).peer(peer) + k * TILE + tl.arange(0, TILE)
        tl.store(tile, (flags.epoch() + k).to(tl.float32))
        if k % 2 == 0:
            gravest |= flags.set(peer, k).bits()
        else:
            gravest |= flags.add(peer, k).bits() | flags.add(peer, k, 2).bits()
        word = mt.Symmetric(word_window, tl.int32).peer(peer) + k
        gravest |= mt.raise_flag(comm, word, flags.epoch()).bits()
    tl.atomic_max(results, gravest.to(tl.int32))


@triton.jit
def sum_tiles(
    comm,
    window,
    flag_window,
    word_window,
    ones,
    sums,
    results,
    tiles,
    timeout_ns,
    how: tl.constexpr,
):
    """Adds the product of each tile and `ones` to `sums`, waiting for it in a pipelined loop."""
    flags = open_flags(comm, flag_window, tiles, muster.FlagRole.CONSUMER)
    square = tl.arange(0, SIDE)[:, None] * SIDE + tl.arange(0, SIDE)[None, :]
    total = tl.load(sums + square)
    gravest = tl.zeros([], tl.uint32)
    for k in tl.range(tiles, num_stages=3):
        size = mt.size(comm, muster.Team.LSA)
        before = (mt.rank(comm, muster.Team.LSA) + size - 1) % size
        sender = mt.world_rank(comm, muster.Team.LSA, before)
        word = mt.Symmetric(word_window, tl.int32).local() + k
        a, b = mt.Symmetric(window, tl.bfloat16).local() + k * TILE, ones + k * TILE + square
        if how == "pointer":
            a, status = flags.wait(k, 1, timeout_ns, 3, sender, guard=a)
        a += square
        if how == "tensor":
            a, status = flags.wait(k, 1, timeout_ns, 3, sender, guard=a)
        if how == "tuple":
            both, status = flags.wait(k, 1, timeout_ns, 3, sender, guard=(a, b))
            a, b = both
        if how == "no guard":
            status = flags.wait(k, 1, timeout_ns, 3, sender)
        if how == "guarded word":
            a, status = mt.wait_flag(comm, word, flags.epoch(), timeout_ns, sender, guard=a)
        if how == "word":
            status = mt.wait_flag(comm, word, flags.epoch(), timeout_ns, sender)
        if how == "raw":  # the C function itself, which nothing keeps ahead of the loads
            address, epoch = word.to(tl.uint64), flags.epoch()
            bits = mt.abi.wait_flag(comm, mt.abi.coop_cta(), address, epoch, timeout_ns, sender, 0)
            status = mt.Status(bits)
        total = tl.dot(tl.load(a), tl.load(b), total)
        gravest = tl.maximum(gravest, status.bits())
    tl.store(sums + square, total)
    tl.atomic_max(results, gravest.to(tl.int32))


@triton.jit
def read_next(comm, window, output):
    """Copies the first word of the next LSA rank."""
    peer = (mt.rank(comm, muster.Team.LSA) + 1) % mt.size(comm, muster.Team.LSA)
    tl.store(output, tl.load(mt.Symmetric(window, tl.int32).peer(peer)))
