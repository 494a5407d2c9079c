// For large messages: each rank reduces one part of every rank's input, and writes it to every
// rank's output. A pack is read and written by one thread alone, so the output may be the input.
#pragma once

#include "kernels/message.cuh"

namespace all_reduce {

/// Each thread keeps `width` packs from each of `batch` ranks in flight.
template <class T, int width = 4, int batch = 4>
__global__ void __launch_bounds__(max_threads, 1)
    two_shot(const __grid_constant__ Call call, const __grid_constant__ muster::DeviceComm comm) {
  const Range range = team_share(call, comm);
  muster::wait_for_dependencies();

  // After this, every rank's input is ready and its output is free.
  muster::LsaBarrier barrier(muster::Cta{}, comm, call.first_barrier + blockIdx.x);
  if (!succeeded(call, barrier.sync(call.timeout))) return;
  muster::launch_dependents();

#pragma unroll 1
  for (std::size_t i = range.begin + threadIdx.x; i < range.end; i += width * max_threads) {
    const int used = min((range.end - i - 1) / max_threads + 1, std::size_t{width});
    Total<T> totals[width];
    reduce<batch>(call.op, totals, team_inputs<T>(call, comm), i, used);
    Pack<T> results[width];
    for (int k = 0; k < width; ++k) results[k] = totals[k].pack();

    if (whole<Pack<T>>(call, i, i + (used - 1) * max_threads)) {
#pragma unroll 1
      for (int peer = 0; peer < comm.lsa_size(); ++peer) {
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

  // After this, this rank's output is complete and no peer still reads its input.
  succeeded(call, barrier.sync(call.timeout));
}

}  // namespace all_reduce
