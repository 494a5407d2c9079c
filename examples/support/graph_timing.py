"""Timing in a CUDA graph, for programs whose ranks are those of torch.distributed."""

import itertools
from collections.abc import Callable

import torch
import torch.distributed as dist


def microseconds(work: Callable[[], object], calls: int = 100, replays: int = 11) -> float:
    """For one call in a graph: the slowest rank's median."""
    work()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        for _ in range(calls):
            work()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(replays + 1)]
    dist.all_reduce(torch.zeros(1, device="cuda"))  # the ranks start together
    torch.cuda.synchronize()
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    times = [start.elapsed_time(end) * 1000 / calls for start, end in itertools.pairwise(events)]
    slowest = torch.tensor(times, device="cuda").median()
    dist.all_reduce(slowest, dist.ReduceOp.MAX)
    return float(slowest)
