"""muster.triton.autotune, on real ranks."""

import time

import pytest

torch = pytest.importorskip("torch")

import triton  # noqa: E402
from triton_tuned_kernels import add_ranks, meet_grid  # noqa: E402

import muster  # noqa: E402
import muster.triton as mt  # noqa: E402

COUNT = 2**14


class Sum:
    """A tuned kernel with its data. One of its configs does not compile."""

    def __init__(self, comm):
        self.comm, self.launches = comm, []
        self.buffer = comm.allocate(COUNT, torch.float32)
        self.source, self.output = self.buffer.tensor(), torch.zeros(COUNT, device="cuda")
        configs = [triton.Config({"block": b}, pre_hook=self.note) for b in (16, 256, 1024)]
        self.kernel = mt.autotune(configs, ["count"], restore_value=["output"])(add_ranks)

    def note(self, named):
        self.launches.append(named["block"])
        if len(self.launches) % 500 == 2 + self.comm.rank:
            time.sleep(0.02)

    def fill(self, step):
        self.source.fill_(self.comm.lsa_rank + step)
        self.output.fill_(7)

    def launch(self, count=COUNT):
        position = self.buffer.position(self.source)
        arguments = (self.comm.device_handle, position, self.output, count)
        self.kernel[(8,)](*arguments, extern_libs=mt.extern_libs())

    def check(self, step):
        assert self.output.unique().tolist() == [7 + sum(range(step, step + self.comm.lsa_size))]
        self.comm.check()


def test_ranks_launch_alike_choose_alike_and_get_right_results(comm, world):
    total = Sum(comm)
    for step in range(4):
        total.fill(step)
        total.launch()
        total.check(step)
    assert min(total.launches.count(256), total.launches.count(1024)) > 5
    story = (total.launches, total.kernel.best_config.kwargs)
    assert world.allgather(story) == [story] * comm.size

    if comm.size > 1:
        with pytest.raises(muster.MismatchError, match="its key must be equal"):
            total.launch(COUNT // 2 if comm.rank == 0 else COUNT)
    total.fill(9)
    total.launch()
    total.check(9)


def test_a_graph_captures_the_choice_and_cannot_tune(comm):
    total = Sum(comm)
    total.launch()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        with pytest.raises(muster.InvalidArgumentError, match="being captured"):
            total.launch(COUNT // 2)
        total.launch()
    for step in range(3):
        total.fill(step)
        graph.replay()
        total.check(step)


def test_a_grid_that_cannot_be_resident_is_skipped(comm):
    configs = [triton.Config({"programs": programs}) for programs in (2**16, 4)]
    kernel, status = mt.autotune(configs, [])(meet_grid), torch.zeros(1, device="cuda").int()
    grid = lambda named: (named["programs"],)  # noqa: E731
    kernel[grid](comm.device_handle, status, extern_libs=mt.extern_libs())
    assert (kernel.best_config, status.item()) == (configs[1], 0)
