"""An all-gather and a GEMM in one Triton kernel: checked, and timed beside NCCL's all-gather.

    out = torch.cat(the ranks' shards, dim=1) @ weight

A rank sends its shard to its peers, and multiplies by it while theirs are on the way.

    torchrun --nproc-per-node 8 examples/05_triton/all_gather_gemm.py
"""

import argparse
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
import triton
import triton.language as tl

import muster
import muster.triton as mt

sys.path.append(str(Path(__file__).resolve().parents[1] / "support"))
from graph_timing import microseconds

M, K, N = tl.constexpr(128), tl.constexpr(4096), tl.constexpr(1024)
BLOCK, DEPTH = tl.constexpr(64), tl.constexpr(128)  # a program's square of `out`; its step along K
PROGRAMS = tl.constexpr(M.value * N.value // BLOCK.value**2)
TIMEOUT_NS = tl.constexpr(60 * 10**9)


@triton.jit
def square() -> tuple[tl.tensor, tl.tensor]:
    """This program's rows and columns of `out`."""
    program, side = tl.program_id(0), tl.arange(0, BLOCK)
    rows, columns = program % (M // BLOCK) * BLOCK + side, program // (M // BLOCK) * BLOCK + side
    return rows[:, None], columns[None, :]


@triton.jit
def multiply(
    total: tl.tensor, shards: tl.tensor, weight: tl.tensor, k: tl.tensor, width: tl.constexpr
) -> tl.tensor:
    """Adds the product of step `k` along K. Each shard is M by `width`."""
    rows, columns = square()
    tiles: tl.constexpr = width // DEPTH  # of one shard
    a = rows * width + tl.arange(0, DEPTH)[None, :]
    b = weight + tl.arange(0, DEPTH)[:, None] * N + columns
    tile = tl.load(shards + (k // tiles * M * width + k % tiles * DEPTH) + a)
    return tl.dot(tile, tl.load(b + k * DEPTH * N), total)


@triton.jit
def gemm(shards: tl.tensor, weight: tl.tensor, out: tl.tensor, ranks: tl.constexpr) -> None:
    total = tl.zeros([BLOCK, BLOCK], tl.float32)
    for k in tl.range(K // DEPTH, num_stages=3):
        total = multiply(total, shards, weight, k, K // ranks)
    rows, columns = square()
    tl.store(out + rows * N + columns, total)


@triton.jit
def all_gather_gemm(
    comm: tl.tensor,
    inbox_window: tl.tensor,
    flag_window: tl.tensor,
    shard: tl.tensor,
    weight: tl.tensor,
    out: tl.tensor,
    failure: tl.tensor,
    ranks: tl.constexpr,
) -> None:
    """Flag r counts the programs of rank r that have sent their piece of its shard."""
    width: tl.constexpr = K // ranks
    piece = tl.program_id(0) * (M * width // PROGRAMS) + tl.arange(0, M * width // PROGRAMS)
    inbox = mt.Symmetric(inbox_window, tl.bfloat16)
    values, me, shards = tl.load(shard + piece), mt.rank(comm), inbox.local()  # overlap the opening
    flags = mt.TileFlags(comm, mt.FlagSet(mt.Symmetric(flag_window, tl.int8), ranks))
    half = flags.epoch() % 2 * M * K  # a peer may still be reading the last launch's half
    for step in tl.static_range(1, ranks):
        target = inbox.peer((me + step) % ranks) + half + me * M * width
        tl.store(target + piece, values, mask=flags.valid())
    worst = flags.add(muster.EVERY_PEER, me).bits()  # graver statuses are larger

    # One loop, so that its pipeline never drains. The own shard comes first, and then the wait.
    tiles: tl.constexpr = width // DEPTH
    own, shards = shard - me * M * width, shards + half
    total = tl.zeros([BLOCK, BLOCK], tl.float32)
    for step in tl.range(K // DEPTH, num_stages=3):
        source = own if step < tiles else shards
        waited = tl.zeros([], tl.uint32)
        if step == tiles:
            source, status = flags.wait(
                0, ranks, TIMEOUT_NS, least=PROGRAMS, sender=0, per_sender=1, guard=source
            )
            waited = status.bits()
        total = multiply(total, source, weight, (me * tiles + step) % (K // DEPTH), width)
        worst = tl.maximum(worst, waited)
    if worst == 0:
        rows, columns = square()
        tl.store(out + rows * N + columns, total)
    else:
        tl.atomic_max(failure, worst.to(tl.int32))


def run(comm: muster.Comm) -> dict[str, float]:
    ranks, grid = comm.size, (PROGRAMS.value,)
    shape = (ranks, M.value, K.value // ranks)
    torch.manual_seed(comm.rank)
    weight = torch.randn(K.value, N.value, device="cuda", dtype=torch.bfloat16) / 64
    shard, gathered = weight.new_empty(shape[1:]), weight.new_empty(shape)
    out = weight.new_empty(M.value, N.value)
    failure = torch.zeros(1, device="cuda", dtype=torch.int32)
    inbox = comm.allocate((2, *shape), torch.bfloat16)
    flags = comm.allocate(muster.flag_set_bytes(ranks), torch.int8)
    flags.clear_on_reset()

    arguments = (comm.device_handle, inbox.window, flags.window, shard, weight, out, failure, ranks)
    compiled = all_gather_gemm.warmup(*arguments, grid=grid, extern_libs=mt.extern_libs())
    if (room := comm.resident_ctas(compiled)) < grid[0]:
        raise SystemExit(f"all {grid[0]} programs wait, but this rank has room for only {room}")

    def fused() -> None:
        all_gather_gemm[grid](*arguments, extern_libs=mt.extern_libs())

    def apart(source: torch.Tensor, destination: torch.Tensor) -> None:
        dist.all_gather_into_tensor(destination, source)
        gemm[grid](destination, weight, out, ranks)

    def check() -> None:
        muster.Status.from_bits(failure.item()).check()
        dist.all_gather_into_tensor(gathered, shard)
        expected = torch.cat(list(gathered), dim=1).float() @ weight.float()
        torch.testing.assert_close(out.float(), expected, rtol=0.01, atol=0.01)

    for _ in range(4):
        shard.normal_()
        fused()
        check()

    # NCCL has other kernels for buffers that are registered with it, as Muster's are.
    registered = [comm.allocate(t.shape, t.dtype).tensor().copy_(t) for t in (shard, gathered)]
    times = {}
    for name, work in {
        "fused": fused,
        "NCCL, then the GEMM": lambda: apart(shard, gathered),
        "the same in registered buffers": lambda: apart(*registered),
        "the GEMM alone": lambda: gemm[grid](gathered, weight, out, ranks),
    }.items():
        out.zero_()
        times[name] = microseconds(work)
        check()
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description="An all-gather and a GEMM in one kernel.")
    parser.parse_args()
    # By default NCCL adds a node to each call in a graph, which would flatter the fused kernel.
    mixing = os.environ.setdefault("NCCL_GRAPH_MIXING_SUPPORT", "0")

    torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    dist.init_process_group("nccl")
    with muster.Comm(dist.group.WORLD, muster.Config(final_timeouts=True)) as comm:
        if comm.lsa_size != comm.size or comm.size not in (2, 4, 8, 16, 32):
            parser.error("it needs 2, 4, 8, 16 or 32 ranks, all in one LSA team")
        times = run(comm)
        if comm.rank == 0:
            print(f"All-gather and GEMM match PyTorch on {comm.size} ranks")
            print(f"In a graph, with NCCL_GRAPH_MIXING_SUPPORT={mixing}:")
            for name, time in times.items():
                print(f"  {name:32}{time:7.2f} us {time / times['fused']:6.2f}x")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
