"""All-reduce, residual and RMSNorm from PyTorch: Muster beside PyTorch's symmetric memory.

Each is timed in a graph, in bfloat16, and checked. PyTorch's input is already in its symmetric
memory, and Muster's is an ordinary tensor.

    torchrun --nproc-per-node 8 benchmarks/pytorch/all_reduce.py
"""

import argparse
import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symmetric_memory
import triton
import triton.language as tl
from torch import Tensor

import muster.torch

sys.path.append(str(Path(__file__).resolve().parents[2] / "examples/support"))
from graph_timing import microseconds

EPSILON = tl.constexpr(1e-6)
Pair = tuple[Tensor, Tensor]


@triton.jit
def add_and_norm(
    total: tl.tensor,
    residual: tl.tensor,
    weight: tl.tensor,
    output: tl.tensor,
    residual_output: tl.tensor,
    width: tl.constexpr,
    block: tl.constexpr,
) -> None:
    columns = tl.arange(0, block)
    inside, row = columns < width, tl.program_id(0) * width + columns
    scale = tl.load(weight + columns, mask=inside).to(tl.float32)
    x = tl.load(total + row, mask=inside, other=0).to(tl.float32)
    x += tl.load(residual + row, mask=inside, other=0).to(tl.float32)
    tl.store(residual_output + row, x, mask=inside)
    tl.store(output + row, x * tl.rsqrt(tl.sum(x * x) / width + EPSILON) * scale, mask=inside)


def one_kernel(total: Tensor, residual: Tensor, weight: Tensor) -> Pair:
    outputs = torch.empty_like(residual), torch.empty_like(residual)
    rows, width = residual.shape
    block = triton.next_power_of_2(width)
    add_and_norm[(rows,)](total, residual, weight, *outputs, width, block, num_warps=8)
    return outputs


def eager_kernels(total: Tensor, residual: Tensor, weight: Tensor) -> Pair:
    residual = total + residual
    return torch.rms_norm(residual, weight.shape, weight, EPSILON.value), residual


def pytorchs_all_reduces(partial: Tensor) -> dict[str, Callable[[], Tensor]]:
    """Those that serve these ranks, for a tensor in PyTorch's symmetric memory."""
    group = dist.group.WORLD.group_name
    names = ["one_shot_all_reduce"]
    if dist.get_world_size() in (2, 4, 8):
        names.append("two_shot_all_reduce_")
    if symmetric_memory.rendezvous(partial, group).multicast_ptr:
        names += ["multimem_one_shot_all_reduce", "multimem_all_reduce_"]
    operators = {name: getattr(torch.ops.symm_mem, name) for name in names}
    return {name: functools.partial(op, partial, "sum", group) for name, op in operators.items()}


def compare(all_reduce: muster.torch.AllReduce, tokens: int, width: int) -> None:
    like = {"dtype": torch.bfloat16, "device": all_reduce.device}
    # Eighths add up exactly, so the order of a sum does not matter.
    partial, residual = (torch.randint(-8, 9, (tokens, width), **like) / 8 for _ in range(2))
    weight = torch.rand(width, **like) + 0.5
    total = partial.float()
    dist.all_reduce(total)
    expected = [t.bfloat16() for t in eager_kernels(total, residual.float(), weight.float())]
    theirs = symmetric_memory.empty(tokens, width, **like).copy_(partial)
    reductions = pytorchs_all_reduces(theirs)

    def measure(work: Callable[[], Pair]) -> float:
        time = microseconds(work)
        theirs.copy_(partial)  # some work in place
        torch.testing.assert_close(list(work()), expected)
        all_reduce.check()
        return time

    def apart(reduce: Callable[[], Tensor], norm: Callable[..., Pair]) -> Pair:
        return norm(reduce(), residual, weight)

    ours = measure(lambda: all_reduce.rms_norm(partial, residual, weight, EPSILON.value))
    lines = {"muster.all_reduce_rms_norm": ours}
    for label, norm in {"eager kernels": eager_kernels, "one Triton kernel": one_kernel}.items():
        times = {name: measure(functools.partial(apart, r, norm)) for name, r in reductions.items()}
        fastest = min(times, key=times.__getitem__)
        lines[f"symm_mem.{fastest}, then {label}"] = times[fastest]
    if dist.get_rank() == 0:
        print(f"{tokens} x {width} on {dist.get_world_size()} ranks:")
        for name, time in lines.items():
            print(f"  {name:64}{time:7.2f} us {time / ours:6.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Muster beside PyTorch's symmetric memory.")
    parser.add_argument("--tokens", type=int, nargs="+", default=[1, 8], help="default: 1 8")
    parser.add_argument("--hidden-size", type=int, default=4096, help="default: 4096")
    parser.add_argument("--tune", action="store_true", help="tune Muster's crossings first")
    arguments = parser.parse_args()
    if min(*arguments.tokens, arguments.hidden_size) < 1 or arguments.hidden_size % 8 != 0:
        parser.error("sizes must be positive, and PyTorch needs a hidden size that 8 divides")
    if int(os.environ.get("WORLD_SIZE", 1)) > torch.cuda.device_count():
        os.environ.setdefault("TORCH_SYMM_MEM_ALLOW_OVERLAPPING_DEVICES", "1")

    torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    dist.init_process_group("nccl")
    torch.manual_seed(dist.get_rank())
    with muster.torch.AllReduce(timeout_ns=60 * 10**9) as all_reduce:
        if arguments.tune:
            all_reduce.tune()
        for tokens in arguments.tokens:
            compare(all_reduce, tokens, arguments.hidden_size)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
