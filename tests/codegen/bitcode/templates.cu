// A small kernel with no barrier, and with an LSA barrier in each style. lsa_kernels.c is its twin.
#include <muster/lsa_barrier.cuh>

using namespace muster;

struct Arguments {
  DeviceComm comm;
  Symmetric<float> in;
  float* out;
  int count;
  Timeout timeout;
  Team team;
};

template <class Meet>
__device__ void run(const Arguments& arguments, Meet meet) {
  const float* in = arguments.in.peer(arguments.comm.lsa_rank() ^ 1);
#pragma unroll 1
  for (int round = 0; round < arguments.count; ++round) {
    if (!meet()) return;
#pragma unroll 1
    for (int i = threadIdx.x; i < arguments.count; i += blockDim.x) arguments.out[i] += in[i];
  }
}

extern "C" __global__ void baseline(Arguments arguments) {
  run(arguments, [] {
    __syncthreads();
    return true;
  });
}

extern "C" __global__ void cta(Arguments arguments) {
  LsaBarrier barrier(Cta{}, arguments.comm, blockIdx.x);
  run(arguments, [&] { return barrier.sync(); });
}

extern "C" __global__ void warp(Arguments arguments) {
  LsaBarrier barrier(Warp{}, arguments.comm, blockIdx.x);
  run(arguments, [&] { return barrier.sync(); });
}

extern "C" __global__ void split(Arguments arguments) {
  LsaBarrier barrier(Cta{}, arguments.comm, blockIdx.x);
  run(arguments, [&] {
    barrier.arrive();
    return barrier.wait();
  });
}

extern "C" __global__ void timed(Arguments arguments) {
  LsaBarrier barrier(Cta{}, arguments.comm, blockIdx.x);
  run(arguments, [&] { return barrier.sync(arguments.timeout); });
}

extern "C" __global__ void any_team(Arguments arguments) {
  LsaBarrier barrier(Cta{}, arguments.comm, blockIdx.x, arguments.team);
  run(arguments, [&] { return barrier.sync(); });
}
