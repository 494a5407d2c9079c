// The part of every example that is not about Muster: MPI, a GPU and an NCCL communicator.
#pragma once

#include <cuda_runtime.h>
#include <mpi.h>
#include <nccl.h>

#include <cstdio>
#include <exception>
#include <stdexcept>

namespace example {

inline void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

inline void check(ncclResult_t result) {
  if (result != ncclSuccess) throw std::runtime_error(ncclGetLastError(nullptr));
}

/// Waits until this rank's kernels and every other rank's have ended, so that memory may be freed.
inline void finish_kernels() {
  check(cudaGetLastError());
  check(cudaDeviceSynchronize());
  MPI_Barrier(MPI_COMM_WORLD);
}

inline ncclComm_t make_communicator(int rank, int size) {
  MPI_Comm host = MPI_COMM_NULL;
  int host_rank = 0;
  int devices = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &host);
  MPI_Comm_rank(host, &host_rank);
  MPI_Comm_free(&host);
  check(cudaGetDeviceCount(&devices));
  check(cudaSetDevice(host_rank % devices));

  ncclUniqueId id;
  if (rank == 0) check(ncclGetUniqueId(&id));
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  ncclComm_t nccl = nullptr;
  check(ncclCommInitRank(&nccl, size, id, rank));
  return nccl;
}

/// Runs `body` on each MPI rank, and reports whether it returned true on all. Returns main's
/// result.
inline int run(const char* name, bool (*body)(ncclComm_t)) {
  int rank = 0;
  int size = 0;
  int correct = 0;
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  try {
    ncclComm_t nccl = make_communicator(rank, size);
    correct = body(nccl) ? 1 : 0;
    check(ncclCommDestroy(nccl));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "rank %d: %s\n", rank, error.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Allreduce(MPI_IN_PLACE, &correct, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
  if (rank == 0) std::printf("%s, %d ranks: %s\n", name, size, correct != 0 ? "correct" : "WRONG");
  MPI_Finalize();
  return correct != 0 ? 0 : 1;
}

}  // namespace example
