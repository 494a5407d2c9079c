"""Both sides of a loan to a C++ extension, with no GPU."""

import ctypes
import os
import subprocess
from pathlib import Path

import pytest

import muster
from muster import _comm, _nccl
from muster._library import library
from muster._loan import Ownership

HERE = Path(__file__).parent
COMM = 4096


@pytest.fixture(scope="module")
def extension(tmp_path_factory):
    """Built as from a wheel, which has the headers beside the libraries."""
    root = tmp_path_factory.mktemp("root")
    (root / "lib").symlink_to(muster.install_prefix() / "lib")
    (root / "include").symlink_to(HERE.parents[1] / "include")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MUSTER_ROOT", str(root))
        flags = muster.extension_flags()
    compiler, *with_cuda = os.environ["MUSTER_TEST_CXX"].split("|")
    includes = [*(f"-I{folder}" for folder in flags.include_dirs), *with_cuda]
    command = [compiler, "-std=c++17", "-shared", "-fPIC", "-Wl,-Bsymbolic", *includes]
    source = ["-xc++", HERE / "borrower.cu", "-xnone"]
    subprocess.run([*command, *source, *flags.link_args], cwd=root, check=True)
    loaded = ctypes.CDLL(str(root / "a.out"))
    loaded.borrow.argtypes = (ctypes.c_uint64, ctypes.c_bool)
    loaded.borrow.restype, loaded.give_back.restype = ctypes.c_char_p, ctypes.c_void_p
    return loaded


@pytest.fixture
def detached(monkeypatch):
    """By Python."""
    comms = []
    monkeypatch.setattr(library(), "muster_comm_detach", comms.append)
    return comms


def own(**changes):
    struct = _comm._to_struct(muster.Config(), muster.nccl_version())
    for name, value in changes.items():
        setattr(struct, name, value)
    return Ownership(COMM, struct)


def test_python_detaches_if_the_extension_has_let_go(extension, detached):
    ownership = own()
    assert [extension.borrow(ownership.lend(), False) for _ in range(2)] == [b"4096"] * 2
    assert extension.give_back() is None
    ownership.give_up()
    assert detached == [COMM]


def test_the_extension_detaches_if_python_has_closed(extension, detached):
    ownership = own()
    loan = ownership.lend(8192, "größe".encode(), 77)
    assert extension.borrow(loan, True).decode() == "größe 77"
    assert extension.borrow(loan, False) == b"4096"
    ownership.give_up()
    del ownership
    assert extension.borrow(loan, True) == b"cannot borrow: the Comm is closed"
    assert (detached, extension.give_back()) == ([], COMM)


@pytest.mark.parametrize("address", [0, 1, 2**40, 2**64 - 1, id(HERE)], ids=range(5))
def test_an_address_that_is_no_loan_is_refused(extension, address):
    assert f"{address} is not what lend() returned" in extension.borrow(address, False).decode()


def test_a_comm_is_not_taken_for_barriers(extension):
    assert b"this loan is a Comm's" in extension.borrow(own().lend(), True)


def test_other_headers_are_refused_with_the_remedy(extension):
    message = extension.borrow(own(nccl_version=29901).lend(), False).decode()
    assert f"attached for 2.99.1. Make the Comm with nccl_version={_nccl.version()}" in message
    assert b"another copy of Muster" in extension.borrow(own(device_layout=0).lend(), False)


def test_headers_of_another_nccl_than_the_loaded_one_are_not_offered(monkeypatch):
    monkeypatch.setattr(_nccl, "version", lambda: 29901)
    with pytest.raises(muster.UnsupportedError, match=r"headers of NCCL 2\.99\.1 are not in"):
        muster._extension._nccl_headers()
