"""Kernels that use all of muster.numba. triton_kernels.py says what the first ones do."""

import functools

import numpy as np
from llvmlite import ir
from numba import cuda
from numba.cuda import types
from numba.cuda.extending import intrinsic

import muster
import muster.numba as mn

WORDS = 256
LIMIT_NS = 30 * 10**9
BARRIERS = {"lsa": mn.LsaBarrier, "gin": mn.GinBarrier, "hierarchical": mn.Barrier}


@cuda.jit(forceinline=True)
def meet_in_two_steps(barrier):
    barrier.arrive()
    return barrier.wait(timeout_ns=LIMIT_NS)


@functools.cache
def round_check(kind):
    open_barrier = BARRIERS[kind]
    by_store = kind == "lsa"
    team = muster.Team.LSA if by_store else muster.Team.WORLD

    @cuda.jit
    def kernel(comm, window, results, rounds):
        cta = mn.Cta()
        barrier = open_barrier(cta, comm, cuda.blockIdx.x)
        rank, size = mn.rank(comm, team), mn.size(comm, team)
        sender = mn.world_rank(comm, team, (rank + size - 1) % size)
        for count in range(1, rounds + 1):
            slot = 2 * cuda.blockIdx.x + count % 2
            inbox = mn.Symmetric(window, np.int32).offset(slot * 2 * WORDS)
            if by_store:
                message = inbox.peer(mn.lsa_rank(comm, team, (rank + 1) % size))
            else:
                message = inbox.offset(WORDS).local()
            for i in range(cta.rank(), WORDS, cta.size()):
                message[i] = count * 1000 + mn.rank(comm) + i
            if not by_store:
                mn.Gin(cta, comm).put((rank + 1) % size, inbox, inbox.offset(WORDS), WORDS)
            if count % 3 == 0:
                status = meet_in_two_steps(barrier)
            else:
                status = barrier.sync(timeout_ns=LIMIT_NS)
            for i in range(cta.rank(), WORDS, cta.size()):
                cuda.atomic.add(results, 0, inbox.local()[i] != count * 1000 + sender + i)
            cuda.atomic.max(results, 1, status.bits())

    return kernel


@cuda.jit
def meet(comm, results, index, timeout_ns, resume):
    barrier = mn.LsaBarrier(mn.Cta(), comm, index)
    if resume:
        status = barrier.wait(muster.Order.ACQUIRE, timeout_ns)
    else:
        status = barrier.sync(muster.Order.ACQ_REL, timeout_ns)
    results[0] = status.bits()
    results[1] = status.code()
    results[2] = status.late_rank()
    results[3] = barrier.in_round()


@cuda.jit
def pass_on(comm, window, results):
    rows = mn.Symmetric(window, np.int32)
    gin = mn.Gin(mn.Cta(), comm)
    after = (mn.rank(comm) + 1) % mn.size(comm)
    ok = gin.put_signal(after, rows.offset(WORDS), rows, WORDS, signal=0, value=2).ok()
    ok &= gin.signal(after, 0).ok()
    ok &= gin.wait_signal(0, 3, LIMIT_NS).ok()
    ok &= gin.get(after, rows.offset(2 * WORDS), rows, WORDS).ok()
    ok &= gin.flush(LIMIT_NS).ok()
    results[0] = ok
    results[1] = gin.wait_signal(0, 4, timeout_ns=1000, sender=after).late_rank()


@cuda.jit
def count_coops(comm, results):
    """For each kind of coop that holds thread 0: its size, once it has passed a barrier."""
    coops = (mn.Thread(), mn.Lanes(7), mn.Warp(), mn.WarpSpan(0, 2, 5), mn.WarpGroup(), mn.Cta())
    for index, coop in enumerate(coops):
        if coop.valid() and coop.rank() == cuda.threadIdx.x:
            coop.sync()
            if mn.LsaBarrier(coop, comm, index).sync(timeout_ns=LIMIT_NS).ok():
                cuda.atomic.add(results, index, 1)


@functools.cache
def tagged_rounds(kind):
    open_barrier = BARRIERS[kind]

    @cuda.jit
    def kernel(comm, results, tag):
        barrier = open_barrier(mn.Cta(), comm, 0)
        results[0] = barrier.sync(timeout_ns=LIMIT_NS, tag=tag).code()
        results[1] = barrier.arrive(tag=tag).code()
        results[2] = barrier.wait(timeout_ns=LIMIT_NS, tag=tag).code()

    return kernel


@cuda.jit
def flag_ring(comm, window, results):
    flag = mn.Symmetric(window, np.int32)
    after = (mn.rank(comm, muster.Team.LSA) + 1) % mn.size(comm, muster.Team.LSA)
    results[0] = mn.raise_flag(mn.Cta(), comm, flag.peer(after), 7).bits()
    results[1] = mn.wait_flag(mn.Cta(), comm, flag.local(), 7, LIMIT_NS).bits()
    results[2] = mn.check_peers(mn.Cta(), comm).bits()


# The rest take a window of ROWS rows of int32: two for data, one where each thread leaves the
# number of its checks that held, and then storage.
ROW = 1024
ROWS = 32
ROUNDS = 20
PACKET = types.UniTuple(types.float32, 4)


@cuda.jit(forceinline=True)
def row(window, number):
    return mn.Symmetric(window, np.int32).offset(number * ROW)


@cuda.jit(forceinline=True)
def lsa_neighbour(comm, step):
    size = mn.size(comm, muster.Team.LSA)
    return (mn.rank(comm, muster.Team.LSA) + size + step) % size


@cuda.jit(forceinline=True)
def write_to_next(comm, window, count):
    stamp = (count * 100 + lsa_neighbour(comm, 0)) * ROW + cuda.grid(1)
    row(window, count % 2).peer(lsa_neighbour(comm, 1))[cuda.grid(1)] = stamp


@cuda.jit(forceinline=True)
def has_come(comm, window, count, threads):
    """What the opposite thread of the last rank wrote."""
    opposite = threads - 1 - cuda.grid(1)
    stamp = (count * 100 + lsa_neighbour(comm, -1)) * ROW + opposite
    return row(window, count % 2).local()[opposite] == stamp


@cuda.jit(forceinline=True)
def record(window, held):
    row(window, 2).local()[cuda.grid(1)] += held


@cuda.jit
def grid_rounds(comm, window, launch):
    """Arrives and exits. Each launch but the first begins with the last one's wait."""
    barrier = mn.GridBarrier(mn.Cta(), comm, 0, muster.Hierarchy.LSA)
    if launch != 0:
        passed = barrier.wait(muster.Order.ACQUIRE, LIMIT_NS).ok()
        record(window, passed and has_come(comm, window, launch, cuda.gridsize(1)))
    if launch < ROUNDS:
        write_to_next(comm, window, launch + 1)
        barrier.arrive(muster.Order.RELEASE, muster.Fence.NONE)


@cuda.jit
def cluster_rounds(comm, window, launch):
    """For a grid of one cluster. Its first round is for what the last launch wrote."""
    cluster = mn.Cluster(cuda.shared.array(1, np.uint32))
    if launch == 0:
        write_to_next(comm, window, 1)
        record(window, cluster.rank() == cuda.grid(1) and cluster.size() == cuda.gridsize(1))
        return
    barrier = mn.LsaBarrier(cluster, comm, 0)
    order = muster.Order.KERNEL_BOUNDARY
    for count in range(1, ROUNDS + 1):
        if not barrier.sync(order, LIMIT_NS).ok():
            return
        record(window, has_come(comm, window, count, cuda.gridsize(1)))
        write_to_next(comm, window, count + 1)
        order = muster.Order.ACQ_REL


def mbarrier_instruction(text):
    """Numba has none of its own. $0 is the mbarrier, and $1 a count."""

    @intrinsic
    def instruction(_context, mbarrier, count):
        def generate(context, builder, _signature, arguments):
            values = context.make_array(mbarrier)(context, builder, arguments[0]).data, arguments[1]
            kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
            builder.asm(kind, text, "l,r,~{memory}", values, side_effect=True)

        return types.void(mbarrier, types.uint32), generate

    return instruction


mbarrier_init = mbarrier_instruction("mbarrier.init.b64 [$0], $1;")
mbarrier_arrive = mbarrier_instruction("mbarrier.arrive.b64 _, [$0];")


@cuda.jit
def helped_rounds(comm, window, launch):
    """The first launch's cue is a named barrier, and the second's an mbarrier."""
    mbarrier = cuda.shared.array(1, np.uint64)
    workers = cuda.blockDim.x - 32
    if cuda.threadIdx.x == 0:
        mbarrier_init(mbarrier, workers)
    cuda.syncthreads()
    cue = muster.Cue.NAMED_BARRIER if launch == 0 else muster.Cue.MBARRIER
    helper = mn.HelperWarp(comm, mn.HelperRoles.last_warp(cue))
    barrier = mn.LsaBarrier(mn.Warp(), comm, 0)
    for count in range(ROUNDS):
        if helper.is_worker():
            write_to_next(comm, window, count)
            if launch == 0:
                helper.arrive()
            else:
                mbarrier_arrive(mbarrier, 1)
            status = helper.wait()
        elif launch == 0:
            status = helper.serve(barrier, timeout_ns=LIMIT_NS)
        else:
            phase = mn.MbarrierPhase(mbarrier, count % 2)
            status = helper.serve(barrier, timeout_ns=LIMIT_NS, phase=phase)
        if not status.ok():
            return
        record(window, helper.is_helper() or has_come(comm, window, count, workers))


@cuda.jit
def tiles(comm, window, launch):
    """Each CTA sets a flag of the next rank, and adds to one more on every rank."""
    cta, count = mn.Cta(), cuda.gridDim.x
    flags = mn.TileFlags(cta, comm, mn.FlagSet(row(window, 3), count + 1), muster.FlagRole.BOTH)
    record(window, flags.valid() and flags.epoch() == launch + 1)
    write_to_next(comm, window, flags.epoch())
    flags.set(cta, lsa_neighbour(comm, 1), cuda.blockIdx.x)
    flags.add(cta, muster.EVERY_PEER, count, 3)
    passed = flags.wait(cta, 0, count, LIMIT_NS).ok()
    record(window, passed and has_come(comm, window, flags.epoch(), cuda.gridsize(1)))
    least = 3 * count * mn.size(comm, muster.Team.LSA)
    record(window, flags.wait(cta, count, timeout_ns=LIMIT_NS, least=least).ok())
    late = flags.wait(cta, 0, count + 1, 1000, least + 1, sender=0, per_sender=count).late_rank()
    record(window, late == 1)


@cuda.jit
def mail(comm, window, numbers, packets):
    """Fills each thread's `numbers`, and its `packets` with one for all and then one for each."""
    thread, rank = cuda.threadIdx.x, mn.rank(comm, muster.Team.LSA)
    mailbox = mn.Mailbox(comm, mn.Mailboxes(row(window, 3), cuda.blockDim.x), thread)
    record(window, mailbox.exchange(-(rank << 40) - thread, numbers[thread], LIMIT_NS).ok())
    mailbox4 = mn.PacketMailbox(comm, mn.Packets(row(window, 16), cuda.blockDim.x, PACKET), thread)
    record(window, mailbox4.send((rank, thread, 0.5, -1)).ok())
    short = mailbox4.receive(packets[0, thread, :1], LIMIT_NS)
    record(window, short.code() == muster.StatusCode.BAD_ARGUMENT)
    record(window, mailbox4.receive(packets[0, thread], LIMIT_NS).ok())
    record(window, mailbox4.exchange_each(packets[1, thread], LIMIT_NS).ok())
