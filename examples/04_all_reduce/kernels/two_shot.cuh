// For large messages: each rank reduces one part of every rank's input, and writes it to every
// rank's output. A pack is read and written by one thread alone, so the output may be the input.
#pragma once

#include "kernels/message.cuh"

namespace all_reduce {

/// The team's CTAs take tiles in turn, which keeps them on neighbouring memory. Each thread has
/// `width` packs from each of `batch` ranks in flight.
template <class T, int width, int batch>
__device__ __forceinline__ void reduce_tiles(const Call& call, const muster::DeviceComm& comm) {
  const int ranks = comm.lsa_size();
  const std::size_t tile = min(call.share, std::size_t{width} * max_threads);
#pragma unroll 1
  for (std::size_t start = cta_in_team(comm) * tile; start < call.packs;
       start += gridDim.x * ranks * tile) {
    const unsigned packs = min(tile, call.packs - start);
    if (threadIdx.x >= packs) return;
    const std::size_t i = start + threadIdx.x;
    const int used = (packs - threadIdx.x - 1) / max_threads + 1;

    Total<T> totals[width];
    reduce<batch>(call.op, totals, team_inputs<T>(call, comm), i, used);
    Pack<T> results[width];
    for (int k = 0; k < width; ++k) results[k] = totals[k].pack();

    if (whole<Pack<T>>(call, start, start + packs - 1)) {
#pragma unroll 1
      for (int peer = 0; peer < ranks; ++peer) {
        Pack<T>* output = reinterpret_cast<Pack<T>*>(call.output.peer(peer)) + i;
        for (int k = 0; k < width; ++k) {
          if (k < used) output[k * max_threads] = results[k];
        }
      }
    } else {
#pragma unroll
      for (int k = 0; k < width; ++k) {
        if (k < used) store_to_team(call, comm, i + k * max_threads, results[k]);
      }
    }
  }
}

template <class T>
__global__ void __launch_bounds__(max_threads, 1)
    two_shot(const __grid_constant__ Call call, const __grid_constant__ muster::DeviceComm comm) {
  muster::wait_for_dependencies();

  // After this, every rank's input is ready and its output is free.
  muster::LsaBarrier barrier(muster::Cta{}, comm, call.first_barrier + blockIdx.x);
  if (!succeeded(call, barrier.sync(call.timeout))) return;
  muster::launch_dependents();

  // Eight loads for each thread are enough to fill an SM's path to memory.
  if (comm.lsa_size() <= 2) {
    reduce_tiles<T, 4, 2>(call, comm);
  } else {
    reduce_tiles<T, 2, 4>(call, comm);
  }

  // After this, this rank's output is complete and no peer still reads its input.
  succeeded(call, barrier.sync(call.timeout));
}

}  // namespace all_reduce
