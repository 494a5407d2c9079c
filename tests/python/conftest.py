import os
import re
import runpy
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

REPOSITORY = Path(__file__).parents[2]
sys.path += [str(Path(__file__).parent), str(REPOSITORY / "benchmarks/languages")]


def load_example(name):
    """Loads an example's kernels. Its host libraries need not be installed."""
    hosts = ("cupy", "torch", "torch.distributed", "mpi4py")
    absent = {host: mock.MagicMock() for host in hosts if host not in sys.modules}
    sys.modules.update(absent)
    try:
        return runpy.run_path(str(REPOSITORY / "examples" / name))
    finally:
        for module in absent:
            del sys.modules[module]


@pytest.fixture
def example():
    return load_example


@pytest.fixture
def python():
    """Runs a new interpreter with these arguments, and these changes to the environment."""

    def run(*arguments, **environment):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(
            command, env=os.environ | environment, capture_output=True, text=True, timeout=120
        )

    return run


@pytest.fixture
def assert_inlined():
    def check(compiled):
        assert compiled.cubin.startswith(b"\x7fELF")
        assert not re.findall(r"\bcall(?:\.uni)?\b|\.local\b", compiled.ptx)

    return check
