// For the smallest messages: each thread swaps eight bytes with its twin on every rank, through a
// mailbox. That is one flight, with no fence and no barrier.
#pragma once

#include "kernels/message.cuh"

namespace all_reduce {

/// It lets the next kernel start early, so it keeps to half of an SM.
template <class T>
__global__ void __launch_bounds__(max_threads, 2)
    flag_in_data(const __grid_constant__ Call call,
                 const __grid_constant__ muster::DeviceComm comm) {
  using Piece = Pack<T, Pack<T>::size / 2>;
  const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
  const auto* input = reinterpret_cast<const std::uint64_t*>(call.input.local());
  muster::wait_for_dependencies();
  muster::launch_dependents();
  if (thread >= call.packs) return;

  std::uint64_t mine = input[thread];  // in flight while the mailbox loads its state
  muster::Mailbox mailbox(comm, call.mailboxes, thread);
  for (std::size_t index = thread;;) {
    Total<T, Piece::size> total;
    total.clear(call.op);
    const auto add = [&](int /*rank*/, std::uint64_t value) {
      total.add(call.op, bit_cast<Piece>(value));
    };
    if (!succeeded(call, mailbox.exchange(mine, add, call.timeout))) return;
    store(call, call.output.local(), index, total.pack());

    index += gridDim.x * blockDim.x;
    if (index >= call.packs) return;
    mine = input[index];
  }
}

}  // namespace all_reduce
