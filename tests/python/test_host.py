"""What the host side does before it needs a GPU."""

import ctypes
import pickle
import signal
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from cuda.bindings import driver

import muster
from muster import _arguments, _barriers, _buffer, _collective, _config


@pytest.fixture
def old_nccl(tmp_path):
    """A site-packages folder whose NCCL says that it is 2.28.9."""
    library = tmp_path / "nvidia/nccl/lib/libnccl.so.2"
    library.parent.mkdir(parents=True)
    subprocess.run(
        ["cc", "-shared", "-Wl,-soname,libnccl.so.2", "-xc", "-", "-o", library],
        input=b"int ncclGetVersion(int* code) { *code = 22809; return 0; }",
        check=True,
    )
    record = tmp_path / "nvidia_nccl_cu12-2.28.9.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: nvidia-nccl-cu12\nVersion: 2.28.9\n")
    return library


def test_pips_old_nccl_is_refused_with_the_command_that_upgrades_it(old_nccl, tmp_path, python):
    result = python("-c", f"import sys, muster; sys.path.append('{tmp_path}'); muster.Comm(1)")
    assert f"VersionError: this process has loaded NCCL 2.28.9 from {old_nccl}" in result.stderr
    assert f"{sys.executable} -m pip install --no-deps 'nvidia-nccl-cu12>=2.30.7'" in result.stderr


def test_the_nccl_that_is_already_loaded_wins(old_nccl, python):
    result = python("-c", f"import ctypes, muster; ctypes.CDLL('{old_nccl}'); muster.Comm(1)")
    assert f"NCCL 2.28.9 from {old_nccl}" in result.stderr
    assert "LD_PRELOAD" in result.stderr


def test_importing_loads_no_nccl(python):
    result = python("-c", "import muster; print(open('/proc/self/maps').read())")
    assert "libc." in result.stdout
    assert "libnccl" not in result.stdout


def test_a_wrong_root_is_named(tmp_path, python):
    result = python("-c", "import muster; muster.Comm(1)", MUSTER_ROOT=f" {tmp_path} ")
    assert f"libmuster.so.0 is not in {tmp_path}:" in result.stderr


def test_a_library_older_than_the_package_is_named(tmp_path, python):
    (tmp_path / "lib").mkdir()
    subprocess.run(["cc", "-shared", "-xc", "/dev/null", "-o", tmp_path / "lib/libmuster.so.0"])
    result = python("-c", "import muster; muster.Comm(1)", MUSTER_ROOT=str(tmp_path))
    assert "is older than this Python package" in result.stderr


def test_the_doctor_reports_each_problem_with_its_remedy(old_nccl, python):
    result = python("-m", "muster", "doctor", LD_PRELOAD=str(old_nccl), CUDA_VISIBLE_DEVICES="")
    assert result.returncode == 1
    assert "NCCL 2.28.9" in result.stdout
    assert "pip install" in result.stdout
    assert "FAILED  GPUs" in result.stdout
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("nccl", "config", "message"),
    [
        (0, {}, "the NCCL communicator is null"),
        ("world", {}, "cannot attach to a str"),
        (-1, {}, "address of the NCCL communicator is -1"),
        (0, {"barriers": 2**32 + 1}, "barriers is 4294967297"),
        (0, {"barriers": 1.5}, "barriers must be an integer"),
        (0, {"gin": "mesh"}, "not one of automatic, none, rail, full"),
        (0, {"multimem": "no"}, "multimem must be an integer"),
        (0, {"stall_seconds": "3"}, "stall_seconds must be a number"),
        (0, {"teams": [(2**40,)]}, "a team's shape"),
    ],
)
def test_a_bad_argument_is_named(nccl, config, message):
    with pytest.raises(muster.InvalidArgumentError, match=message):
        muster.Comm(nccl, muster.Config(**config))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((-1, 2, 8), "count is -1"),
        ((1, 0, 8), "lsa_size is 0"),
        ((1, 2, 6), "bytes is 6, but must be a multiple of 4"),
        ((1, 2, 52), "bytes is 52, outside 4 to 48"),
    ],
)
def test_packets_that_cannot_exist_have_no_size(arguments, message):
    with pytest.raises(muster.InvalidArgumentError, match=message):
        muster.packets_bytes(*arguments)


def test_a_triton_kernel_is_loaded_and_gives_its_own_shape():
    kernel = SimpleNamespace(metadata=SimpleNamespace(num_warps=4, shared=96), function=None)
    kernel._init_handles = lambda: setattr(kernel, "function", 0x1000)
    assert _arguments.launch_shape(kernel, None, None) == (0x1000, 128, 96)
    assert _arguments.launch_shape(kernel, 64, 0) == (0x1000, 64, 0)


@pytest.mark.parametrize("kind", [int, ctypes.c_void_p, driver.CUfunction, driver.CUkernel])
def test_a_kernels_handle_needs_a_number_of_threads(kind):
    assert _arguments.launch_shape(kind(0x1000), 64, None) == (0x1000, 64, 0)
    with pytest.raises(muster.InvalidArgumentError, match="threads is needed"):
        _arguments.launch_shape(kind(0x1000), None, None)


def test_a_kernel_that_is_not_yet_compiled_is_refused():
    with pytest.raises(muster.InvalidArgumentError, match=r"is a function: pass .* warmup"):
        _arguments.launch_shape(lambda: None, 64, 0)


def test_from_mpi_wants_mpi():
    with pytest.raises(muster.InvalidArgumentError, match="not an mpi4py communicator"):
        muster.Comm.from_mpi(4)


def test_a_config_reaches_its_struct():
    config = muster.Config(
        gin=" Rail ", teams=[muster.TeamShape(2), (3, 4, 5)], hierarchies=[(3, 1)]
    )
    struct = _config.to_struct(config)
    assert struct.gin == muster.GinConnections.RAIL
    teams = struct.teams[: struct.team_count]
    assert [(team.size, team.stride, team.first) for team in teams] == [(2, 1, -1), (3, 4, 5)]
    assert (struct.hierarchies[0].inner, struct.hierarchies[0].outer) == (3, 1)


def test_every_plain_setting_reaches_its_struct():
    defaults = vars(muster.Config())
    settings = {name: not value for name, value in defaults.items() if type(value) is bool}
    settings |= {name: value + 7 for name, value in defaults.items() if type(value) in (int, float)}
    struct = _config.to_struct(muster.Config(**settings))
    assert {name: getattr(struct, name) for name in settings} == settings


@pytest.mark.parametrize("gin", ["Automatic", " auto", muster.GinConnections.AUTO])
def test_the_older_spelling_of_automatic_still_works(gin):
    assert _config.to_struct(muster.Config(gin=gin)).gin == muster.GinConnections.AUTOMATIC == 0


@pytest.mark.parametrize(
    ("config", "message", "read", "number"),
    [
        (
            {"hierarchies": [(muster.Team.LSA, muster.declared_hierarchy(0))]},
            "'outer' takes a muster.Team, but was given a muster.Hierarchy",
            lambda struct: struct.hierarchies[0].outer,
            1,
        ),
        (
            {"gin": muster.Team.RAIL},
            "'gin' takes a muster.GinConnections, but was given a muster.Team",
            lambda struct: struct.gin,
            muster.GinConnections.NONE,
        ),
        (
            {"teams": [(muster.Team.WORLD,)]},
            "takes a number, but was given a muster.Team",
            lambda struct: struct.teams[0].size,
            2,
        ),
    ],
)
def test_a_constant_of_another_kind_warns_and_keeps_its_meaning(config, message, read, number):
    with pytest.warns(UserWarning, match=message) as caught:
        assert read(_config.to_struct(muster.Config(**config))) == number
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.filterwarnings("error")
def test_constants_of_the_right_kind_and_plain_numbers_do_not_warn():
    shapes = [(muster.declared_team(0), muster.Team.RAIL), (0, 1)]
    struct = _config.to_struct(muster.Config(hierarchies=shapes, gin=muster.GinConnections.FULL))
    assert struct.hierarchies[0].inner == 3


def test_a_declared_team_is_a_number_that_can_be_sent():
    team = pickle.loads(pickle.dumps(muster.declared_team(4)))
    assert (team, repr(team)) == (7, "7")
    with pytest.warns(UserWarning, match="given a muster.Team"):
        muster.declared_hierarchy(team)


@pytest.mark.parametrize(
    ("given", "passed"), [(-1, muster.NO_TIMEOUT), (-(2**70), muster.NO_TIMEOUT), (0, 0), (5, 5)]
)
def test_a_negative_timeout_is_no_limit(given, passed):
    assert _arguments.integer("timeout_ns", given, _arguments.UINT64) == passed


@pytest.mark.parametrize("dtype", [" Float32", np.float32, np.dtype("f4"), "torch.float32"])
def test_a_type_has_many_spellings(dtype):
    assert _buffer.dtype_name(dtype) == "float32"


@pytest.mark.parametrize("dtype", [float, "f", None, np.dtype(">f4")])
def test_an_unclear_type_is_refused(dtype):
    with pytest.raises(muster.InvalidArgumentError, match="not one of bool, int8"):
        _buffer.dtype_name(dtype)


def position(start, shape, strides):
    """Of a tensor of floats that begins `start` bytes into a buffer of 100."""
    buffer = muster.Buffer(1, 0, 100, "float32")
    buffer._handle, buffer._data, buffer._window = map(ctypes.c_void_p, (1, 4096, 77))
    tensor = SimpleNamespace(
        data_ptr=lambda: 4096 + start, element_size=lambda: 4, shape=shape, stride=lambda: strides
    )
    return buffer.position(tensor)[:2]


def test_a_tensor_is_found_in_its_buffer():
    assert position(0, (10, 10), (1, 10)) == (77, 0)
    assert position(396, (), ()) == (77, 99)
    assert position(-4096, (0, 3), (3, 1)) == (77, 0)


@pytest.mark.parametrize(
    "view", [(-4, (2,), (1,)), (400, (), ()), (2, (), ()), (4, (100,), (1,)), (0, (51,), (2,))]
)
def test_a_tensor_that_is_not_wholly_in_the_buffer_has_no_position(view):
    with pytest.raises(muster.InvalidArgumentError, match="not a view of this buffer"):
        position(*view)


@pytest.mark.parametrize("change", [{"strides": (8,)}, {"typestr": "|u1"}])
def test_flags_must_be_whole_contiguous_words(change):
    interface = {"shape": (3,), "typestr": "<i8", "data": (64, False)}
    assert _arguments.words("x", SimpleNamespace(__cuda_array_interface__=interface)) == (64, 6)
    with pytest.raises(muster.InvalidArgumentError, match="x must be contiguous"):
        _arguments.words("x", SimpleNamespace(__cuda_array_interface__=interface | change))


def test_a_status_raises_what_it_means():
    assert muster.Status.from_bits(0)
    muster.Status.from_bits(0).check()
    with pytest.raises(muster.TimedOutError, match="waiting for rank 2") as timeout:
        muster.Status(muster.StatusCode.TIMED_OUT, 2).check()
    assert pickle.loads(pickle.dumps(timeout.value)).late_rank == 2
    with pytest.raises(muster.AbortedError):
        muster.Status(muster.StatusCode.ABORTED).check()
    with pytest.raises(muster.InvalidArgumentError, match="out of turn"):
        muster.Status(muster.StatusCode.BAD_ARGUMENT).check()
    with pytest.raises(muster.InvalidArgumentError, match="not a status"):
        muster.Status.from_bits(2**31)


@pytest.mark.parametrize("code", [*list(muster.StatusCode)[1:], 99])
def test_no_failure_passes_a_check(code):
    with pytest.raises(muster.Error):
        muster.Status(code).check()


def test_find_absent_follows_a_chain_to_its_end():
    def waits(rank, late_rank):
        return muster.Stall(rank, late_rank, muster.WaitKind.HIERARCHICAL, 0, 3, 1, 31.0)

    assert muster.find_absent([waits(0, 1), waits(1, 3), waits(2, 3)]) == [3]
    assert muster.find_absent([]) == []


def test_find_absent_tells_named_barriers_apart():
    def waits(rank, late_rank, name):
        return muster.Stall(rank, late_rank, muster.WaitKind.LSA, 0, 3, 1, 31.0, name)

    assert muster.find_absent([waits(0, 1, "a"), waits(1, 0, "b")]) == [0, 1]
    assert muster.find_absent([waits(0, 1, "a"), waits(1, 2, "a")]) == [2]


@pytest.mark.parametrize("name", ["", "a\0b", b"a", None, "\ud800"])
def test_a_name_that_c_cannot_carry_is_refused(name):
    with pytest.raises(muster.InvalidArgumentError, match="name"):
        _barriers.encode_name(name)


@pytest.mark.parametrize(
    ("code", "error"),
    [
        (muster.StatusCode.TIMED_OUT, muster.TimedOutError),
        (muster.StatusCode.ABORTED, muster.AbortedError),
        (muster.StatusCode.BAD_ARGUMENT, muster.InvalidArgumentError),
        (muster.StatusCode.BROKEN, muster.BrokenError),
        (muster.StatusCode.MISMATCH, muster.MismatchError),
    ],
)
def test_a_report_raises_with_its_own_words(code, error):
    where = (muster.Refusal.NONE, muster.WaitKind.LSA, 0, 3, "attention")
    report = muster.StatusReport(muster.Status(code, 2), *where, 0, 2, 0, 0, "in plain words")
    assert not report
    with pytest.raises(error, match="in plain words"):
        report.check()


def test_a_thread_with_no_ranks_has_nothing_to_do():
    assert muster.Comm.allocate_all([], 4, "int32") == []
    assert muster.Comm.reserve_all([], "attention", 4) == []


def test_ctrl_c_aborts_a_collective_call_and_waits_for_its_end():
    aborted = threading.Event()
    ended = []

    def collective(_ranks, count):
        if count > 0:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            ended.append(aborted.wait(10))
            raise muster.AbortedError

    with pytest.raises(KeyboardInterrupt):
        _collective.call(collective, [1], (), aborted.set)
    assert ended == [True]
