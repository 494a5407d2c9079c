// A kernel that uses each template which touches NCCL. It is compiled, never run.
#include "muster/muster.cuh"

#ifdef EXPECTED_NCCL
static_assert(NCCL_VERSION_CODE == EXPECTED_NCCL, "another NCCL's headers came first");
#endif
#ifdef __CUDA_ARCH__
static_assert(NCCL_GIN_PROXY_ENABLE && NCCL_GIN_GDAKI_ENABLE && NCCL_GIN_GPI_ENABLE);
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 32, 0)
static_assert(NCCL_GIN_EFA_GDA_ENABLE);
#endif
#endif

using namespace muster;

__global__ void on_muster(const __grid_constant__ DeviceComm comm, Symmetric<float> data,
                          Status* out) {
  const Gin gin(Cta{}, comm);
  *out++ = gin.put_signal(0, data, data, 1, 0);
  *out++ = gin.get(0, data, data, 1);
  *out++ = gin.wait_signal(0, 1);
  *out++ = LsaBarrier(Cta{}, comm, 0).sync();
  *out++ = GridBarrier(Cta{}, comm).sync(Fence::none);
  *out++ = GinBarrier(Cta{}, comm, 0).sync(Order::acq_rel, Fence::get);
}

__global__ void on_nccl_handles(const __grid_constant__ ncclDevComm comm, Status* out) {
  *out = Barrier(Cta{}, comm, 0).sync(Order::acq_rel, Fence::put);
}
