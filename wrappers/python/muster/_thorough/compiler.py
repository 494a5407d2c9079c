"""Compiles the checks' kernels for the job's GPUs."""

import contextlib
import hashlib
import os
import uuid
import zlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from muster import _cuda, _files
from muster._thorough.checks import THREADS
from muster._thorough.ranks import Ranks

FOLDER = Path(__file__).with_name("kernels")


def source(kernel: str, cluster: int) -> str:
    shape = f"__cluster_dims__({cluster}, 1, 1) " if cluster > 1 else ""
    return (
        '#include "kernels.cuh"\n'
        f'extern "C" __global__ void {shape}__launch_bounds__({THREADS})\n'
        f"check(const Plan plan) {{ {kernel}(plan); }}\n"
    )


def cubin(kernel: str, cluster: int, architecture: int) -> bytes:
    from muster import nvrtc

    options = ["-std=c++17", f"-I{FOLDER}"]
    return nvrtc.cubin(source(kernel, cluster), options=options, architecture=architecture)


def packed_cubin(kernel: str, cluster: int, architecture: int) -> bytes:
    """Compressed. It is kept in the user's cache, since a fault is seldom cured in one run."""
    from muster import nvrtc

    files = [path.read_bytes() for path in (_files.lto_ir(), *sorted(FOLDER.iterdir()))]
    inputs = (source(kernel, cluster), architecture, nvrtc._versions(), files)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = cache / "muster" / hashlib.sha256(repr(inputs).encode()).hexdigest()
    with contextlib.suppress(OSError):
        return path.read_bytes()
    packed = zlib.compress(cubin(kernel, cluster, architecture))
    with contextlib.suppress(OSError):  # a job's home may be read-only
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(uuid.uuid4().hex)
        draft.write_bytes(packed)
        draft.replace(path)
    return packed


class Kernels:
    def __init__(self, ranks: Ranks, architecture: int, architectures: Iterable[int]) -> None:
        """This rank's architecture, and all of the job's."""
        self._ranks, self._architecture = ranks, architecture
        self._architectures = sorted(set(architectures))
        self._loaded: dict[str, int] = {}

    def __getitem__(self, kernel: str) -> int:
        return self._loaded[kernel]

    def load(self, kernels: set[tuple[str, int]]) -> int:
        """Collective. Gives how many were new.

        One that crosses the network takes many seconds to compile, so the ranks share the work.
        """
        new = sorted(kernel for kernel in kernels if kernel[0] not in self._loaded)
        tasks = [(*kernel, target) for target in self._architectures for kernel in new]
        own = tasks[self._ranks.rank :: self._ranks.size]
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            made = {task: pool.submit(packed_cubin, *task) for task in own}
        images = self._ranks.agree(
            {task: image.result() for task, image in made.items()},
            lambda parts: {task: image for part in parts for task, image in part.items()},
        )
        for name, cluster in new:
            image = zlib.decompress(images[name, cluster, self._architecture])
            self._loaded[name] = _cuda.load_kernel(image, "check")
        return len(new)
