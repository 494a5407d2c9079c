"""Kernels that use all of muster.cute. As a program, it writes their cubins for the GPU tests.

Each takes a window of rows of int32: two for data, one where each thread leaves the number of its
checks that held, and then storage.
"""

import argparse
import zipfile
from pathlib import Path

import cutlass
from conftest import load_example  # first: it puts ahead_of_time on the path

# isort: split
from ahead_of_time import compile_cute
from cutlass import Float32, Int32, Int64, Uint32, Uint64, cute

import muster
import muster.cute as mc

ROW = 1024
ROUNDS = 20
THREADS = 128
LIMIT_NS = 10 * 10**9
SIGNATURE = [Uint64, Uint64, Int32]


def row(window, number):
    return mc.Symmetric(window, Int32).offset(number * ROW)


def thread():
    return cute.arch.block_idx()[0] * THREADS + cute.arch.thread_idx()[0]


def grid_threads():
    return cute.arch.grid_dim()[0] * THREADS


def neighbour(comm, step, team=muster.Team.LSA):
    return (mc.rank(comm, team) + mc.size(comm, team) + step) % mc.size(comm, team)


def stamp(count, rank, position):
    return Int32((count * 100 + rank) * ROW + position)


def write_to_next(comm, window, count):
    data = row(window, count % 2).peer(neighbour(comm, 1))
    data[thread()] = stamp(count, neighbour(comm, 0), thread())


def has_come(comm, window, count, threads, team=muster.Team.LSA):
    """What the opposite thread of the last rank wrote."""
    opposite = threads - 1 - thread()
    sent = stamp(count, neighbour(comm, -1, team), opposite)
    return row(window, count % 2).local()[opposite] == sent


def record(window, *checks):
    counts = row(window, 2).local()
    for held in checks:
        counts[thread()] = counts[thread()] + Int32(held)


def shared(dtype):
    return cute.make_tensor(cute.arch.alloc_smem(dtype, 1), 1)


@cute.kernel
def lsa_rounds(comm: Uint64, window: Uint64, launch: Int32):
    barrier = mc.LsaBarrier(mc.Cta(), comm, 0)
    for count in range(ROUNDS):
        write_to_next(comm, window, count)
        passed = cutlass.Boolean(False)
        if count % 3 == 0:
            if barrier.arrive().ok() and barrier.in_round():
                passed = barrier.wait(timeout_ns=LIMIT_NS).ok()
        else:
            passed = barrier.sync(timeout_ns=LIMIT_NS).ok()
        record(window, passed and has_come(comm, window, count, THREADS) and not barrier.in_round())


@cute.kernel
def hierarchical_rounds(comm: Uint64, window: Uint64, launch: Int32):
    """The data travels by a put, where there is GIN."""
    cta, world = mc.Cta(), muster.Team.WORLD
    barrier = mc.Barrier(cta, comm, 0)
    for count in range(ROUNDS):
        if mc.gin_contexts(comm) == 0:
            write_to_next(comm, window, count)
        else:
            outbox = row(window, 3 + count % 2)
            outbox.local()[thread()] = stamp(count, mc.rank(comm), thread())
            after = neighbour(comm, 1, world)
            mc.Gin(cta, comm).put(after, row(window, count % 2), outbox, THREADS)
        passed = barrier.sync(timeout_ns=LIMIT_NS).ok()
        record(window, passed and has_come(comm, window, count, THREADS, world))


@cute.kernel
def grid_rounds(comm: Uint64, window: Uint64, launch: Int32):
    barrier = mc.GridBarrier(mc.Cta(), comm, 0, muster.Hierarchy.LSA)
    for count in range(ROUNDS):
        write_to_next(comm, window, count)
        passed = barrier.sync(timeout_ns=LIMIT_NS).ok()
        record(window, passed and has_come(comm, window, count, grid_threads()))


@cute.kernel
def tagged_round(comm: Uint64, window: Uint64, tag: Int32):
    status = mc.LsaBarrier(mc.Cta(), comm, 0).sync(timeout_ns=LIMIT_NS, tag=tag)
    row(window, 2).local()[thread()] = status.code()


@cute.kernel
def timed_round(comm: Uint64, window: Uint64, resume: Int32):
    """Gives up after a millisecond, or ends the round in earnest. Leaves the late rank."""
    barrier = mc.LsaBarrier(mc.Cta(), comm, 0)
    if not barrier.in_round():
        barrier.arrive()
    status = barrier.wait(timeout_ns=Int64(LIMIT_NS) if resume != 0 else Int64(10**6))
    row(window, 1).local()[thread()] = status.code()
    row(window, 2).local()[thread()] = status.late_rank()


@cute.kernel
def cluster_rounds(comm: Uint64, window: Uint64, launch: Int32):
    """For a grid of one cluster."""
    cluster = mc.Cluster(shared(Uint32))
    barrier = mc.LsaBarrier(cluster, comm, 0)
    for count in range(ROUNDS):
        write_to_next(comm, window, count)
        passed = barrier.sync(timeout_ns=LIMIT_NS).ok() and cluster.rank() == thread()
        record(window, passed and has_come(comm, window, count, grid_threads()))


@cute.kernel
def helped_rounds(comm: Uint64, window: Uint64, launch: Int32):
    """The first launch's cue is a named barrier, and the second's an mbarrier."""
    mbarrier, workers = shared(Int64), THREADS - 32
    if thread() == 0:
        cute.arch.mbarrier_init(mbarrier.iterator, workers)
    cute.arch.sync_threads()
    cue = Int32(muster.Cue.NAMED_BARRIER) if launch == 0 else Int32(muster.Cue.MBARRIER)
    helper = mc.HelperWarp(comm, mc.HelperRoles.last_warp(cue))
    barrier = mc.LsaBarrier(mc.Warp(), comm, 0)
    count, passed = Int32(0), cutlass.Boolean(True)
    while passed and count < ROUNDS:
        if helper.is_worker():
            write_to_next(comm, window, count)
            if launch == 0:
                helper.arrive()
            else:
                cute.arch.mbarrier_arrive(mbarrier.iterator)
            passed = helper.wait().ok()
            record(window, passed and has_come(comm, window, count, workers))
        else:
            if launch == 0:
                passed = helper.serve(barrier, timeout_ns=LIMIT_NS).ok()
            else:
                phase = mc.MbarrierPhase(mbarrier, count % 2)
                passed = helper.serve(barrier, timeout_ns=LIMIT_NS, phase=phase).ok()
            record(window, passed)
        count += 1


@cute.kernel
def flags(comm: Uint64, window: Uint64, launch: Int32):
    """Each CTA sets a tile flag of the next rank. Then the first raises a flag of its own."""
    cta, block, blocks = mc.Cta(), cute.arch.block_idx()[0], cute.arch.grid_dim()[0]
    tiles = mc.TileFlags(cta, comm, mc.FlagSet(row(window, 4), blocks))
    write_to_next(comm, window, tiles.epoch())
    record(window, tiles.epoch() == launch + 1, tiles.set(cta, neighbour(comm, 1), block).ok())
    passed = tiles.wait(cta, 0, blocks, LIMIT_NS).ok()
    record(window, passed and has_come(comm, window, tiles.epoch(), grid_threads()))
    if block == 0:
        mc.raise_flag(cta, comm, row(window, 3).peer(neighbour(comm, 1)), launch + 1)
    record(window, mc.wait_flag(cta, comm, row(window, 3).local(), launch + 1, LIMIT_NS).ok())


@cute.kernel
def mail(comm: Uint64, window: Uint64, launch: Int32):
    """For up to 8 ranks. Makes two checks for each rank, and four more."""
    rank = neighbour(comm, 0)
    numbers = cute.make_rmem_tensor(8, Int64)
    mailbox = mc.Mailbox(comm, mc.Mailboxes(row(window, 3), THREADS), thread())
    record(window, mailbox.exchange(-(Int64(rank) << 40) - thread(), numbers, LIMIT_NS).ok())

    values = cute.make_rmem_tensor(cute.make_layout((8, 2), stride=(2, 1)), Float32)
    packets = mc.PacketMailbox(comm, mc.Packets(row(window, 16), THREADS, (Float32, 2)), thread())
    record(window, packets.send((rank, 0.5 * thread())).ok())
    short = packets.receive(values[0, None], LIMIT_NS)
    record(window, short.code() == muster.StatusCode.BAD_ARGUMENT)
    record(window, packets.receive(values, LIMIT_NS).ok())
    for peer in range(mc.size(comm, muster.Team.LSA)):
        record(window, numbers[peer] == -(Int64(peer) << 40) - thread())
        record(window, values[peer, 0] == peer and values[peer, 1] == 0.5 * thread())


WITHOUT_A_STACK = [
    lsa_rounds,
    grid_rounds,
    tagged_round,
    timed_round,
    cluster_rounds,
    helped_rounds,
    flags,
]


def compile_example(architecture):
    example = load_example("11_cute/cute_all_reduce.py")
    signature = [Uint64, Uint64, [Float32], Int32, [Uint32]]
    return compile_cute(example["all_reduce"], signature, architecture, example["THREADS"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--architectures", type=int, nargs="+", required=True, help="such as 90")
    parser.add_argument("--output", type=Path, required=True, help="the ZIP file to write")
    arguments = parser.parse_args()
    cubins = {}
    for architecture in arguments.architectures:
        cubins[f"sm_{architecture}/example"] = compile_example(architecture).cubin
        for kernel in (*WITHOUT_A_STACK, mail, hierarchical_rounds):
            if kernel is helped_rounds and architecture < 90:
                continue  # the DSL's mbarrier_arrive does not compile there
            compiled = compile_cute(kernel, SIGNATURE, architecture, THREADS)
            cubins[f"sm_{architecture}/{kernel.__name__}"] = compiled.cubin
    with zipfile.ZipFile(arguments.output, "w") as archive:
        for name, cubin in cubins.items():
            archive.writestr(name, cubin)


if __name__ == "__main__":
    main()
