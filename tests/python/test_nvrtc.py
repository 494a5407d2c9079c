"""NVRTC compiles muster_device.h, and the result links to a cubin, with no GPU."""

import re
import subprocess
from pathlib import Path

import pytest
import triton
from cuda.bindings import nvrtc

import muster
from muster import _files
from muster.nvrtc import cubin

pytestmark = pytest.mark.filterwarnings("error")
EMPTY = 'extern "C" __global__ void k() {}'


def test_the_header_needs_no_other():
    source = b"""
    #include <muster_device.h>
    static_assert(sizeof(muster_status_t) == 4 && sizeof(muster_session_t) == 8 && int32_t(-1) < 0);
    static_assert(MUSTER_NO_TIMEOUT == 18446744073709551615ULL && MUSTER_MAILBOX_BYTES(1, 2) == 68);
    """
    _, program = nvrtc.nvrtcCreateProgram(source, b"source.cu", 0, [], [])
    include = f"-I{_files.find('muster_device.h').parent}".encode()
    assert nvrtc.nvrtcCompileProgram(program, 1, [include]) == (nvrtc.nvrtcResult.NVRTC_SUCCESS,)


def test_the_header_agrees_with_cudas_own_in_either_order():
    theirs, ours = "#include <cuda/std/cstdint>\n", "#include <muster_device.h>\n"
    for includes in (theirs + ours, ours + theirs + "#include <cuda_fp16.h>\n"):
        assert cubin(includes + EMPTY, architecture=90).startswith(b"\x7fELF")


def test_the_example_has_no_call_and_no_stack(example, tmp_path):
    path = tmp_path / "example.cubin"
    path.write_bytes(cubin(example("12_cupy/cupy_all_gather.py")["SOURCE"], architecture=90))
    cuobjdump = Path(triton.__file__).parent / "backends/nvidia/bin/cuobjdump"
    usage = subprocess.check_output([cuobjdump, "-res-usage", path], text=True)
    assert re.findall(r"Function (\w+):\s+REG:\d+ STACK:(\d+)", usage) == [("all_gather", "0")]
    assert not re.search(rb"\$all_gather\$\w*muster", path.read_bytes())


def test_options_reach_the_compiler():
    source = 'extern "C" __global__ void NAME() {}'
    assert b".text.chosen" in cubin(source, options=["-DNAME=chosen"], architecture=90)


def test_an_architecture_is_read_as_people_type_it():
    plain, special = (cubin(EMPTY, architecture=typed) for typed in (90, "90a"))
    assert plain == cubin(EMPTY, architecture=" SM_90 ") != special


def test_the_compilers_warning_is_passed_on():
    with pytest.warns(UserWarning, match=r'source.cu\(1\).*"unused"') as caught:
        cubin("__global__ void k() { int unused; }", architecture=90)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("source", "keywords", "message"),
    [
        ("\n__global__ void k() { größe(); }", {}, r"source.cu\(2\): error(?s:.*)größe"),
        (
            'extern "C" __device__ void lost(); __global__ void k() { lost(); }',
            {},
            "link(?s:.*)lost",
        ),
        (EMPTY, {"options": ["--no-such"]}, "--no-such"),
        (EMPTY, {"options": "-DA"}, "a list of strings"),
        (EMPTY, {"architecture": 75}, "must be 80 or later"),
        (EMPTY, {"architecture": "hopper"}, "architecture is 'hopper'"),
    ],
)
def test_a_mistake_is_an_error_that_names_it(source, keywords, message):
    with pytest.raises(muster.InvalidArgumentError, match=message):
        cubin(source, **{"architecture": 90} | keywords)
