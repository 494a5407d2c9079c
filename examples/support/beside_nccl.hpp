// For the examples that time a kernel beside its twin on NCCL's own barrier session.
#pragma once

#include <nccl_device.h>

#include <chrono>

#include "support/mpi_rank.hpp"

namespace example {

/// Owns an ncclDevComm with so many LSA barriers.
class NcclBarriers {
 public:
  NcclBarriers(ncclComm_t nccl, int count) : nccl_(nccl) {
    ncclDevCommRequirements requirements = NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER;
    requirements.lsaBarrierCount = count;
    check(ncclDevCommCreate(nccl, &requirements, &device_));
  }
  ~NcclBarriers() { ncclDevCommDestroy(nccl_, &device_); }
  NcclBarriers(const NcclBarriers&) = delete;
  NcclBarriers& operator=(const NcclBarriers&) = delete;

  const ncclDevComm& device() const { return device_; }

 private:
  ncclComm_t nccl_;
  ncclDevComm device_{};
};

/// Collective. The mean time of `launch()`, back to back, until the last rank has finished.
template <class Launch>
double microseconds_of(Launch launch) {
  constexpr int launches = 200;
  finish_kernels();
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < launches; ++i) launch();
  finish_kernels();
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
  return time.count() / launches;
}

}  // namespace example
