// NCCL's LSA barrier, for `python -m muster doctor --thorough` to time. The doctor compiles its
// other kernels at run time, but NVRTC cannot read NCCL's headers.
#include "muster/detail/nccl_headers.hpp"

#define MUSTER_API extern "C" __attribute__((visibility("default")))

namespace {

/// It has no timeout, which would cost NCCL a sync of the CTA in each round.
__global__ void meet(ncclDevComm comm, bool multimem, int rounds) {
  const ncclCoopCta cta;
  ncclLsaBarrierSession<ncclCoopCta> barrier(cta, comm, ncclTeamTagLsa{}, blockIdx.x, multimem);
  for (int round = 0; round < rounds; ++round) barrier.sync(cta, cuda::memory_order_acq_rel);
}

}  // namespace

MUSTER_API size_t muster_doctor_device_comm_bytes() { return sizeof(ncclDevComm); }

/// Collective. ncclDevCommDestroy undoes it.
MUSTER_API ncclResult_t muster_doctor_create(ncclComm_t nccl, int ctas, int multimem,
                                             ncclDevComm* comm) {
  ncclDevCommRequirements requirements = NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER;
  requirements.lsaBarrierCount = ctas;
  requirements.lsaMultimem = multimem != 0;
  return ncclDevCommCreate(nccl, &requirements, comm);
}

/// Returns null, or the error.
MUSTER_API const char* muster_doctor_meet(const ncclDevComm* comm, int ctas, int threads,
                                          int multimem, int rounds, cudaStream_t stream) {
  meet<<<ctas, threads, 0, stream>>>(*comm, multimem != 0, rounds);
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}
