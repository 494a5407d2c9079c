"""What the doctor says of the transport, on a host and a driver that exist in name only."""

import pytest
from cuda.bindings import driver

import muster
from muster import _cuda, _doctor_transport

KEYS = driver.CUdevice_attribute
RDMA = KEYS.CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED
MODE = KEYS.CU_DEVICE_ATTRIBUTE_COMPUTE_MODE
MPS = KEYS.CU_DEVICE_ATTRIBUTE_MPS_ENABLED


@pytest.fixture
def gpus(monkeypatch, tmp_path):
    """The attributes of two GPUs, on a host that has all that the transport needs."""
    attributes = [{RDMA: 1, MODE: 0, MPS: 0} for _ in range(2)]
    calls = {
        "cuDeviceGetCount": lambda: len(attributes),
        "cuDeviceGetName": lambda size, gpu: b"Model X",
        "cuDeviceGetAttribute": lambda key, gpu: attributes[gpu][key],
    }
    monkeypatch.setattr(_cuda, "_driver", lambda: driver)
    monkeypatch.setattr(_cuda, "_call", lambda name, *arguments: calls[name](*arguments))
    monkeypatch.setattr(_doctor_transport, "_UCX", "libc.so.6")
    monkeypatch.setattr(_doctor_transport, "_ADAPTERS", tmp_path / "infiniband")
    monkeypatch.delenv("NCCL_GIN_TYPE", raising=False)
    monkeypatch.setenv("MUSTER_ROOT", str(tmp_path))
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libnccl-rma-muster.so").touch()
    return attributes


def add_adapter(folder, kernel_driver):
    device = folder / "infiniband/rdma0/device"
    device.mkdir(parents=True)
    (folder / kernel_driver).mkdir()
    (device / "driver").symlink_to(folder / kernel_driver)


def complaint():
    with pytest.raises(muster.UnsupportedError) as caught:
        _doctor_transport.describe()
    return str(caught.value)


def is_content():
    return _doctor_transport.describe().endswith("lib/libnccl-rma-muster.so")


@pytest.mark.parametrize("typed", ["2", " 2 ", "-1", "", "proxy"])
def test_a_setting_that_leaves_nccl_its_proxy_passes(gpus, monkeypatch, typed):
    monkeypatch.setenv("NCCL_GIN_TYPE", typed)
    assert is_content()


@pytest.mark.parametrize("typed", ["0", "3", " 5"])
def test_another_backend_is_named(gpus, monkeypatch, typed):
    monkeypatch.setenv("NCCL_GIN_TYPE", typed)
    assert f"NCCL_GIN_TYPE is {typed!r}" in complaint()


def test_a_nic_that_gdaki_drives_needs_the_proxy_chosen(gpus, monkeypatch, tmp_path):
    add_adapter(tmp_path, "mlx5_core")
    assert "set NCCL_GIN_TYPE=2" in complaint()
    monkeypatch.setenv("NCCL_GIN_TYPE", "2")
    assert is_content()


def test_another_nic_does_not(gpus, tmp_path):
    add_adapter(tmp_path, "efa")
    assert is_content()


def test_an_exclusive_gpu_needs_mps(gpus):
    gpus[1][MODE] = 3
    assert "compute mode of GPU 1" in complaint()
    gpus[1][MPS] = 1
    assert is_content()


def test_each_unmet_need_is_named_once(gpus, monkeypatch):
    monkeypatch.setattr(_doctor_transport, "_UCX", "libnone.so.0")
    for gpu in gpus:
        gpu[RDMA] = 0
    assert complaint().count("Model X, which lacks GPUDirect RDMA") == 1
    assert "install UCX" in complaint()
