// How kernels divide a message, read it and write it.
//
// Loads always take a whole aligned pack, so the first and the last may include bytes beside the
// message. Stores leave those bytes alone.
#pragma once

#include "kernels/kernels.hpp"
#include "kernels/reduce.cuh"
#include "muster/muster.cuh"

namespace all_reduce {

/// The packs from `begin` to `end`. Empty where the message ran out.
struct Range {
  std::size_t begin;
  std::size_t end;
};

__device__ __forceinline__ Range share(const Call& call, unsigned number) {
  const std::size_t begin = number * call.share;
  return {begin, min(begin + call.share, call.packs)};
}

/// This CTA's number among those of all ranks of the LSA team.
__device__ __forceinline__ unsigned cta_in_team(const muster::DeviceComm& comm) {
  return blockIdx.x * comm.lsa_size() + comm.lsa_rank();
}

__device__ __forceinline__ std::ptrdiff_t peer_stride(const muster::Symmetric<char>& buffer) {
  return buffer.peer(1) - buffer.peer(0);
}

template <class T>
__device__ __forceinline__ Sources<Pack<T>> team_inputs(const Call& call,
                                                        const muster::DeviceComm& comm) {
  return {call.input.peer(0), peer_stride(call.input), comm.lsa_size()};
}

/// Whether packs `first` to `last` lie within the message, and are aligned in the output too.
template <class P>
__device__ __forceinline__ bool whole(const Call& call, std::size_t first, std::size_t last) {
  return first * sizeof(P) >= call.begin && (last + 1) * sizeof(P) <= call.end &&
         call.output.byte_offset() % sizeof(P) == 0;
}

/// Writes pack `index` of one rank's output.
template <class T, int n>
__device__ __forceinline__ void store(const Call& call, char* output, std::size_t index,
                                      const Pack<T, n>& pack) {
  if (whole<Pack<T, n>>(call, index, index)) {
    reinterpret_cast<Pack<T, n>*>(output)[index] = pack;
    return;
  }
  for (int i = 0; i < n; ++i) {
    const std::size_t byte = index * sizeof pack + i * sizeof(T);
    if (byte >= call.begin && byte < call.end) *reinterpret_cast<T*>(output + byte) = pack[i];
  }
}

template <class T>
__device__ __forceinline__ void store_to_team(const Call& call, const muster::DeviceComm& comm,
                                              std::size_t index, const Pack<T>& pack) {
#pragma unroll 1
  for (int peer = 0; peer < comm.lsa_size(); ++peer)
    store(call, call.output.peer(peer), index, pack);
}

/// The first of this CTA's staging slots in a round; each of `senders` has one. Rounds alternate
/// between two sets. A round's barrier shows that everyone has finished with the round before it,
/// so the next round may overwrite that one's set.
__device__ __forceinline__ muster::Symmetric<char> slots(const Call& call, std::uint32_t round,
                                                         int senders) {
  return call.staging + (2 * blockIdx.x + round % 2) * senders * call.slot_bytes;
}

/// Whether `status` is ok. If not, tells the host, unless it knows of an earlier failure.
__device__ __forceinline__ bool succeeded(const Call& call, muster::Status status) {
  if (status) return true;
  volatile std::uint32_t* failure = call.failure;
  if (*failure == 0) *failure = status.bits();
  return false;
}

}  // namespace all_reduce
