"""What the doctor says of the kernel authors' tools."""

import sys
from importlib import metadata
from types import SimpleNamespace

import pytest

import muster
from muster import _extension
from muster._doctor_tools import TOOLS


@pytest.fixture
def installed(monkeypatch):
    """The packages that seem to be installed, with their versions."""
    versions = {}

    def version(package):
        if package not in versions:
            raise metadata.PackageNotFoundError(package)
        return versions[package]

    monkeypatch.setattr(metadata, "version", version)
    return versions


def complaint(tool):
    with pytest.raises(muster.UnsupportedError) as caught:
        TOOLS[tool]()
    return str(caught.value)


@pytest.mark.parametrize(
    ("tool", "package"),
    [
        ("Triton", "triton"),
        ("Numba", "numba-cuda"),
        ("CuTe DSL", "nvidia-cutlass-dsl"),
        ("PyTorch", "torch"),
        ("Extensions", "torch"),
    ],
)
def test_a_missing_or_old_package_comes_with_its_remedy(installed, tool, package):
    assert f"not installed: pip install '{package}" in complaint(tool)
    installed[package] = "0.4.1"
    assert f"0.4.1 is too old: pip install '{package}" in complaint(tool)


def test_a_compiler_that_does_not_load_is_not_ok(installed, monkeypatch):
    installed["nvidia-cutlass-dsl"] = "4.10.0"
    monkeypatch.setitem(sys.modules, "muster.cute", None)
    assert "4.10.0 does not load" in complaint("CuTe DSL")


def test_cupy_is_found_under_any_of_its_package_names(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert complaint("CuPy") == "not installed: pip install cupy-cuda13x"
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(__version__="14.2.0"))
    assert TOOLS["CuPy"]() == "14.2.0"


def test_nvrtc_needs_musters_header(monkeypatch, tmp_path):
    assert "nvJitLink" in TOOLS["NVRTC"]()
    monkeypatch.setenv("MUSTER_ROOT", str(tmp_path))
    assert "muster_device.h is not in" in complaint("NVRTC")


def test_pytorch_names_each_program_that_it_lacks(installed, monkeypatch, tmp_path):
    installed["torch"] = "2.11.0+cu130"
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    for variable in ("CC", "CXX"):
        monkeypatch.delenv(variable, raising=False)
    flags = _extension.ExtensionFlags(["ours", "nccls"], [])
    monkeypatch.setattr(_extension, "extension_flags", lambda: flags)

    for tool, programs in (("PyTorch", ["gcc"]), ("Extensions", ["nvcc", "c++", "ninja"])):
        for program in programs:
            assert f"{program} was not found: " in complaint(tool)
            (tmp_path / "bin" / program).touch(0o755)
    assert "torch.compile" in TOOLS["PyTorch"]()
    assert TOOLS["Extensions"]().endswith("ninja; headers in ours and nccls")
