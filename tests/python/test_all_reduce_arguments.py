"""What muster.AllReduce does before it needs a GPU."""

from types import SimpleNamespace

import pytest

import muster
from muster import _files, _library
from muster._all_reduce import describe
from muster._generated import all_reduce, constants


def array(address, *shape, typestr="<f4", dtype=None, read_only=False, strides=None):
    data = (address, read_only)
    interface = {"shape": shape, "typestr": typestr, "data": data, "strides": strides}
    return SimpleNamespace(__cuda_array_interface__=interface, dtype=dtype)


def test_a_call_reaches_its_struct():
    call = describe(array(64, 2, 3), array(128, 2, 3), op=" Max", algorithm="two_shot", ctas=5)
    assert (call.input, call.output, call.count, call.hidden_size) == (64, 128, 6, 0)
    assert (call.op, call.algorithm, call.ctas) == (muster.Op.MAX, muster.Algorithm.TWO_SHOT, 5)


def test_a_norm_takes_the_last_axis_and_works_in_place_by_default():
    norm = {"residual": array(128, 2, 5, 3), "weight": array(256, 3), "epsilon": 0.5}
    call = describe(array(64, 2, 5, 3), **norm)
    assert (call.count, call.hidden_size, call.weight, call.epsilon) == (30, 3, 256, 0.5)
    assert (call.output, call.residual, call.residual_output) == (64, 128, 128)
    call = describe(array(64, 2, 5, 3), residual_output=array(512, 2, 5, 3), **norm)
    assert (call.residual, call.residual_output) == (128, 512)


@pytest.mark.parametrize(
    ("typestr", "dtype", "code"),
    [
        ("<f4", None, constants.MUSTER_TYPE_FLOAT32),
        ("<f2", None, constants.MUSTER_TYPE_FLOAT16),
        ("<i4", None, constants.MUSTER_TYPE_INT32),
        ("<V2", "torch.bfloat16", constants.MUSTER_TYPE_BFLOAT16),
        ("<i2", "bfloat16", constants.MUSTER_TYPE_BFLOAT16),
    ],
)
def test_each_type_is_recognised(typestr, dtype, code):
    assert describe(array(64, 1, typestr=typestr, dtype=dtype)).type == code


ROWS = array(64, 2, 3)


@pytest.mark.parametrize(
    ("input", "keywords", "message"),
    [
        ([1.0], {}, "input must be a device array, not a list"),
        (array(64, 3, strides=(8,)), {}, "input must be contiguous"),
        (array(64, 3, typestr="<i2", dtype="int16"), {}, "input is of int16, not one of float32"),
        (array(64, 3, read_only=True), {}, "output is read-only"),
        (ROWS, {"output": array(128, 2, 2)}, r"output is \(2, 2\) of float32, but must be \(2, 3"),
        (ROWS, {"output": array(128, 2, 3, typestr="<f2")}, "of float16, but must be"),
        (ROWS, {"op": "mean"}, "op is 'mean', not one of sum, min, max"),
        (ROWS, {"algorithm": 99}, "algorithm is 99, not one of automatic"),
        (ROWS, {"ctas": 2**32}, "ctas is 4294967296"),
        (ROWS, {"residual": ROWS}, "weight must be a device array"),
        (ROWS, {"weight": array(128, 3)}, "residual must be a device array"),
        (ROWS, {"residual": ROWS, "weight": array(128, 2)}, r"weight is \(2,\)"),
        (ROWS, {"residual": ROWS, "epsilon": "1"}, "epsilon must be a number"),
        (array(64), {"residual": ROWS}, "no rows"),
    ],
)
def test_a_bad_argument_is_named(input, keywords, message):
    with pytest.raises(muster.InvalidArgumentError, match=message):
        describe(input, **keywords)


def test_it_wants_a_comm():
    with pytest.raises(muster.InvalidArgumentError, match=r"comm must be a muster\.Comm"):
        muster.AllReduce(0)


def test_the_crossings_are_the_headers():
    _, *names = dict(all_reduce.muster_all_reduce_crossings_t._fields_)
    assert list(muster.Crossings._fields) == names


def test_the_library_raises_with_its_own_last_error():
    with pytest.raises(muster.InvalidArgumentError, match="null"):
        _library.collectives().muster_all_reduce_query(None, describe(ROWS), None)


def test_the_doctor_says_whether_the_library_is_there(tmp_path, python):
    def doctor(**environment):
        return python("-m", "muster", "doctor", CUDA_VISIBLE_DEVICES="", **environment).stdout

    assert f"ok      All-reduce {_files.find(_library.COLLECTIVES)}" in doctor()
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libmuster.so.0").symlink_to(_files.find("libmuster.so.0"))
    assert f"absent  All-reduce {_library.COLLECTIVES} is not" in doctor(MUSTER_ROOT=str(tmp_path))
