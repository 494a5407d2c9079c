"""A kernel that NVRTC compiled, on real ranks. examples/12_cupy checks data too."""

import ctypes

import pytest
from cuda import core

import muster
import muster.nvrtc

cupy = pytest.importorskip("cupy")
SOURCE = """
#include <muster_device.h>

extern "C" __global__ void meet(muster_device_comm_t comm, int* code, long long tag) {
  const muster_coop_t cta = muster_coop_cta();
  const muster_barrier_t barrier = muster_lsa_barrier(MUSTER_TEAM_LSA, 0);
  muster_session_t session = muster_lsa_open(comm, cta, barrier);
  session = muster_lsa_sync_tagged(comm, cta, barrier, session, MUSTER_ORDER_ACQ_REL, LIMIT, tag);
  *code = muster_status_code(muster_session_status(session));
}
"""
OPTIONS = ["-DLIMIT=20000000000"]


@pytest.fixture
def code(comm):
    with cupy.cuda.Device(comm.cuda_device):
        yield cupy.full(1, -1, "int32")


def test_cupy_launches_a_round_in_which_the_ranks_compare_tags(comm, code):
    meet = muster.nvrtc.cupy_kernel(SOURCE, "meet", options=OPTIONS)
    meet((1,), (128,), (comm.device_handle, code, 5))
    assert code.item() == muster.StatusCode.OK
    meet((1,), (128,), (comm.device_handle, code, comm.lsa_rank))
    assert code.item() == muster.StatusCode.MISMATCH
    assert comm.resident_ctas(meet.ptr, 128) > 0


def test_cuda_core_launches_the_cubin_for_the_current_gpu(comm, code):
    core.Device(comm.cuda_device).set_current()
    meet = core.ObjectCode.from_cubin(muster.nvrtc.cubin(SOURCE, options=OPTIONS)).get_kernel(
        "meet"
    )
    arguments = map(ctypes.c_uint64, (comm.device_handle, code.data.ptr, 5))
    core.launch(core.Stream.from_handle(0), core.LaunchConfig(grid=1, block=128), meet, *arguments)
    assert code.item() == muster.StatusCode.OK


def test_a_kernel_that_is_not_there_is_named(code):
    with pytest.raises(muster.InvalidArgumentError, match=r"'mangled'.*extern \"C\""):
        muster.nvrtc.cupy_kernel("__global__ void mangled() {}", "mangled")
