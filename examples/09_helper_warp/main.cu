// A warp-specialised ring. Workers compute tiles and send them to the next rank, while a helper
// warp runs the barrier, so its fence and its flight pass behind the work on the next tile.
//
//   scripts/launch build/bin/example_helper_warp
#include <cstdint>
#include <cuda/ptx>
#include <muster/muster.cuh>
#include <vector>

#include "support/beside_nccl.hpp"
#include "support/checked_sum.hpp"

constexpr int ctas = 8;
constexpr int workers = 256;
constexpr int piece_words = 128;  // a warp's part of a tile
constexpr int tile_words = workers / 32 * piece_words;
constexpr int tiles = 60;  // for each CTA
// Tile t leaves once round t - 2 is over, and by then the peer has read tile t - 3.
constexpr int slots = 3;
static_assert(tiles % slots == 0, "the next launch must go on at the next slot");

struct Ring {
  std::uint32_t seed;       ///< of this rank's tiles, in this launch
  std::uint32_t* outgoing;  ///< the next rank's slots
  const std::uint32_t* incoming;
  std::uint32_t* digests;  ///< of what each worker received
};

/// Stands in for real work.
__host__ __device__ std::uint32_t compute(std::uint32_t seed, int cta, int tile, int word) {
  std::uint32_t value = seed + (cta * tiles + tile) * tile_words + word;
  for (int i = 0; i < 32; ++i) value = (value ^ value >> 15) * 0x2c1b3c6dU;
  return value;
}

/// For a whole warp, which has just written `piece` in shared memory.
__device__ void start_sending(std::uint32_t* to, const std::uint32_t* piece) {
#if __CUDA_ARCH__ >= 900
  // TMA works in the async proxy. These order it after the lanes' writes to the piece, and after
  // the peer's reads of the slot, which an earlier round has acquired. One fence for all state
  // spaces would bring a GPU-wide memory fence with it.
  cuda::ptx::fence_proxy_async(cuda::ptx::space_shared);
  cuda::ptx::fence_proxy_async(cuda::ptx::space_global);
  __syncwarp();
  if (threadIdx.x % 32 == 0) {
    cuda::ptx::cp_async_bulk(cuda::ptx::space_global, cuda::ptx::space_shared, to, piece,
                             piece_words * sizeof *piece);
    cuda::ptx::cp_async_bulk_commit_group();
  }
#else
  for (int i = threadIdx.x % 32; i < piece_words; i += 32) to[i] = piece[i];
#endif
}

/// A barrier's release covers a bulk store only after this.
__device__ void finish_sending() {
#if __CUDA_ARCH__ >= 900
  if (threadIdx.x % 32 == 0) {
    // Only the thread that issued a store can wait for it. The wait's .read form would not do: it
    // says that the source has been read, and not that the destination has been written.
    cuda::ptx::cp_async_bulk_wait_group(cuda::ptx::n32_t<0>{});
    // The cue and the release work in the generic proxy. PTX says that completion implies this
    // fence, so it is a precaution.
    cuda::ptx::fence_proxy_async(cuda::ptx::space_global);
  }
  __syncwarp();  // the piece may be written again
#endif
}

/// The workers' part. `arrive()` and `wait()` make a round, and say whether they could.
template <class Arrive, class Wait>
__device__ void work(const Ring& ring, Arrive arrive, Wait wait) {
  __shared__ alignas(128) std::uint32_t staged[tile_words];
  const int piece = threadIdx.x / 32 * piece_words;
  const auto slot = [](int tile) { return (blockIdx.x * slots + tile % slots) * tile_words; };
  std::uint32_t digest = 0;
  const auto receive = [&](int tile) {
    if (!wait()) return false;
    for (int i = 0; i < tile_words; i += workers)
      digest = 31 * digest + ring.incoming[slot(tile) + i + threadIdx.x];
    return true;
  };

  for (int tile = 0; tile < tiles; ++tile) {
    for (int i = 0; i < piece_words; i += 32) {
      const int word = piece + i + threadIdx.x % 32;
      staged[word] = compute(ring.seed, blockIdx.x, tile, word);
    }
    start_sending(ring.outgoing + slot(tile) + piece, staged + piece);
    const bool received = tile == 0 || receive(tile - 1);
    finish_sending();  // also after a failure: the CTA's shared memory must outlive the store
    if (!received || !arrive()) return;
  }
  if (receive(tiles - 1)) ring.digests[blockIdx.x * workers + threadIdx.x] = digest;
}

/// Launched with one warp more than the workers. After a failed round both sides stop.
__global__ void with_muster(muster::DeviceComm comm, Ring ring) {
  muster::HelperWarp helper(comm);
  if (helper.is_helper()) {
    muster::LsaBarrier barrier(muster::Warp{}, comm, blockIdx.x);
    for (int tile = 0; tile < tiles; ++tile) {
      if (!helper.serve(barrier, muster::Timeout::seconds(10))) return;
    }
    return;
  }
  work(ring, [&] { return helper.arrive(); }, [&] { return helper.wait(); });
}

/// Here the workers arrive themselves, and so sit out the release fence.
__global__ void with_nccl(ncclDevComm comm, Ring ring) {
  ncclLsaBarrierSession<ncclCoopCta> barrier(ncclCoopCta(), comm, ncclTeamTagLsa(), blockIdx.x);
  const auto arrive = [&] {
    barrier.arrive(ncclCoopCta(), cuda::memory_order_release);
    return true;
  };
  const auto wait = [&] {
    barrier.wait(ncclCoopCta(), cuda::memory_order_acquire);
    return true;
  };
  work(ring, arrive, wait);
}

std::vector<std::uint32_t> expected_digests(std::uint32_t seed) {
  std::vector<std::uint32_t> digests(ctas * workers);
  for (int cta = 0; cta < ctas; ++cta) {
    for (int i = 0; i < tiles * tile_words; ++i) {
      std::uint32_t& digest = digests[cta * workers + i % workers];
      digest = 31 * digest + compute(seed, cta, i / tile_words, i % tile_words);
    }
  }
  return digests;
}

bool compare(ncclComm_t nccl) {
  const muster::Comm comm(nccl, {.barriers = ctas});
  const int ranks = comm.size();
  if (comm.lsa_size() != ranks) throw std::runtime_error("this example needs one LSA team");
  const auto inbox = comm.allocate<std::uint32_t>(ctas * slots * tile_words);
  const auto digests = comm.allocate<std::uint32_t>(ctas * workers);
  const example::NcclBarriers nccl_barriers(nccl, ctas);

  std::uint32_t launches = 0;
  const auto seed_of = [&](int rank) { return launches * ranks + rank; };
  bool correct = true;
  const auto time_and_check = [&](auto launch) {
    const auto launch_next = [&] {
      ++launches;
      launch(Ring{seed_of(comm.rank()), inbox.device().peer((comm.rank() + 1) % ranks),
                  inbox.data(), digests.data()});
    };
    launch_next();  // loads the kernel
    example::finish_kernels();
    example::check(comm);
    const double time = example::microseconds_of(launch_next) / tiles;
    example::check(comm);
    std::vector<std::uint32_t> result(digests.size());
    example::check(cudaMemcpy(result.data(), digests.data(), result.size() * sizeof result[0],
                              cudaMemcpyDefault));
    correct = correct && result == expected_digests(seed_of((comm.rank() + ranks - 1) % ranks));
    return time;
  };

  const double ours = time_and_check(
      [&](const Ring& ring) { with_muster<<<ctas, workers + 32>>>(comm.device(), ring); });
  const double theirs = time_and_check(
      [&](const Ring& ring) { with_nccl<<<ctas, workers>>>(nccl_barriers.device(), ring); });
  if (comm.rank() == 0)
    std::printf("a tile: Muster's helper warp %.2f us, NCCL's session %.2f us\n", ours, theirs);
  return correct;
}

int main() { return example::run("helper warp", compare); }
