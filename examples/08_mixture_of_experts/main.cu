// A mixture-of-experts layer in one kernel: dispatch, expert and combine. Each rank has one expert.
// No CTA knows which CTA of which rank wrote the rows that it reads, so whole grids must meet.
//
//   scripts/launch build/bin/example_mixture_of_experts
#include <algorithm>
#include <cuda/atomic>
#include <muster/muster.cuh>
#include <random>
#include <vector>

#include "support/beside_nccl.hpp"
#include "support/checked_sum.hpp"

constexpr int hidden = 256;  // values in a token
constexpr int max_tokens = 128;
constexpr int max_ranks = 128;
constexpr int threads = 512;

/// The router's choice for a token, and how many of this rank's tokens go there before it.
struct Route {
  int expert;
  int place;
};

struct Layer {
  int tokens;  ///< of this rank
  const Route* routes;
  muster::Symmetric<int> counts;  ///< of this rank's tokens, for each expert
  const float* input;
  muster::Symmetric<float> inbox;  ///< an expert's rows, without gaps, in the order of their ranks
  muster::Symmetric<float> outbox;
  float* output;
};

/// For each expert: where this rank's rows begin, and how many it gets in all.
struct Rows {
  int first;
  int count;
};

__host__ __device__ float apply_expert(int expert, const float* row, int column) {
  return (expert + 2) * row[column] - row[hidden - 1 - column];
}

/// Spreads `visit(row, column)` over the grid.
template <class Visit>
__device__ void for_each_value(int rows, Visit visit) {
  for (int i = blockIdx.x * threads + threadIdx.x; i < rows * hidden; i += gridDim.x * threads)
    visit(i / hidden, i % hidden);
}

/// `barrier.sync()` joins all CTAs of all ranks, also of those with no tokens. A meeting also lies
/// between each box's reads and the next launch's writes to it. Only inline does the compiler see
/// that the barrier never needs the network.
template <class Barrier, class... Options>
__device__ __forceinline__ void run_layer(const Layer& layer, int rank, const Rows* rows,
                                          Barrier& barrier, Options... options) {
  const auto remote = [&](const muster::Symmetric<float>& box, int token) {
    const Route route = layer.routes[token];
    return box.peer(route.expert) + (rows[route.expert].first + route.place) * hidden;
  };
  for_each_value(layer.tokens, [&](int token, int column) {  // dispatch
    remote(layer.inbox, token)[column] = layer.input[token * hidden + column];
  });
  if (!barrier.sync(options...)) return;
  for_each_value(rows[rank].count, [&](int row, int column) {
    layer.outbox.local()[row * hidden + column] =
        apply_expert(rank, layer.inbox.local() + row * hidden, column);
  });
  if (!barrier.sync(options...)) return;
  for_each_value(layer.tokens, [&](int token, int column) {  // combine
    const int i = token * hidden + column;
    layer.output[i] = layer.input[i] + remote(layer.outbox, token)[column];
  });
}

__global__ void __launch_bounds__(threads)
    with_muster(muster::DeviceComm comm, muster::Packets<int> packets, Layer layer) {
  const auto timeout = muster::Timeout::seconds(10);
  __shared__ Rows rows[max_ranks];
  muster::Status status;
  // The counts travel inside the signal, so they cost one flight and no fence.
  if (const int expert = threadIdx.x; expert < comm.size()) {
    muster::PacketMailbox mailbox(comm, packets, blockIdx.x * comm.size() + expert);
    Rows sum{};
    const auto add = [&](int peer, int count) {
      if (peer < comm.rank()) sum.first += count;
      sum.count += count;
    };
    status = mailbox.exchange(layer.counts.local()[expert], add, timeout);
    rows[expert] = sum;
  }
  if (muster::Cta{}.any(!status)) return;

  muster::GridBarrier barrier(muster::Cta{}, comm, 0, muster::Hierarchy::lsa);
  run_layer(layer, comm.rank(), rows, barrier, timeout);
}

/// NCCL's session joins CTA b of each rank, so a meeting takes a grid sync too.
struct SessionAndGridSync {
  ncclLsaBarrierSession<ncclCoopCta>& session;

  __device__ bool sync() {
    static std::uint64_t arrivals;  // of all launches, which have the same grid
    session.sync(ncclCoopCta(), cuda::memory_order_acq_rel);
    if (threadIdx.x == 0) {
      const cuda::atomic_ref<std::uint64_t, cuda::thread_scope_device> count(arrivals);
      const std::uint64_t round = count.fetch_add(1, cuda::memory_order_release) / gridDim.x;
      while (count.load(cuda::memory_order_acquire) < (round + 1) * gridDim.x) {
      }
    }
    __syncthreads();
    return true;
  }
};

__global__ void with_nccl(ncclDevComm comm, Layer layer) {
  __shared__ Rows rows[max_ranks];
  ncclLsaBarrierSession<ncclCoopCta> session(ncclCoopCta(), comm, ncclTeamTagLsa(), blockIdx.x);
  session.sync(ncclCoopCta(), cuda::memory_order_acquire);  // every rank's counts are ready
  if (const int expert = threadIdx.x; expert < comm.nRanks) {
    Rows sum{};
    for (int peer = 0; peer < comm.nRanks; ++peer) {
      if (peer == comm.rank) sum.first = sum.count;
      sum.count += layer.counts.peer(peer)[expert];
    }
    rows[expert] = sum;
  }
  __syncthreads();

  SessionAndGridSync barrier{session};
  run_layer(layer, comm.rank, rows, barrier);
}

/// A rank's tokens in one step. In turn, a third of the ranks have none, and one expert gets none.
struct Batch {
  Batch(int rank, int ranks, int step) : counts(ranks) {
    std::minstd_rand random(1 + step * ranks + rank);
    random.discard(2);
    const int tokens = (rank + step) % 3 == 0 ? 0 : 1 + random() % max_tokens;
    for (int token = 0; token < tokens; ++token) {
      const int expert = (step + 1 + random() % std::max(1, ranks - 1)) % ranks;
      routes.push_back({expert, counts[expert]++});
      // Whole numbers, so that the host's results and the GPU's are equal.
      for (int column = 0; column < hidden; ++column) input.push_back(random() % 1000);
      const float* row = &input[token * hidden];
      for (int column = 0; column < hidden; ++column)
        expected.push_back(row[column] + apply_expert(expert, row, column));
    }
  }

  std::vector<int> counts;
  std::vector<Route> routes;
  std::vector<float> input;
  std::vector<float> expected;
};

template <class T>
void copy(T* to, const T* from, std::size_t count) {
  if (count > 0) example::check(cudaMemcpy(to, from, count * sizeof(T), cudaMemcpyDefault));
}

bool compare(ncclComm_t nccl) {
  const muster::Comm comm(nccl);
  const int ranks = comm.size();
  if (comm.lsa_size() != ranks || ranks > max_ranks)
    throw std::runtime_error("this example needs one LSA team, of at most 128 ranks");

  // Every CTA waits, so all must be resident. More than one thread for each value would be idle.
  int ctas = std::min({comm.resident_ctas(with_muster, threads),
                       comm.resident_ctas(with_nccl, threads), max_tokens * hidden / threads});
  // A GridBarrier allows unequal grids, but mailboxes and NCCL's sessions pair CTAs by number.
  MPI_Allreduce(MPI_IN_PLACE, &ctas, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);

  const std::uint32_t mailboxes = ctas * ranks;
  const auto storage = comm.allocate<char>(muster::Packets<int>::bytes(mailboxes, ranks));
  const auto routes = comm.allocate<Route>(max_tokens);
  const auto counts = comm.allocate<int>(ranks);
  const auto input = comm.allocate<float>(max_tokens * hidden);
  const auto output = comm.allocate<float>(max_tokens * hidden);
  const auto inbox = comm.allocate<float>(ranks * max_tokens * hidden);
  const auto outbox = comm.allocate<float>(ranks * max_tokens * hidden);
  const example::NcclBarriers nccl_barriers(nccl, ctas);
  Layer layer{.routes = routes.data(),
              .counts = counts.device(),
              .input = input.data(),
              .inbox = inbox.device(),
              .outbox = outbox.device(),
              .output = output.data()};

  const auto load = [&](const Batch& batch) {
    layer.tokens = batch.routes.size();
    copy(routes.data(), batch.routes.data(), batch.routes.size());
    copy(counts.data(), batch.counts.data(), batch.counts.size());
    copy(input.data(), batch.input.data(), batch.input.size());
  };
  bool correct = true;
  const auto check_and_time = [&](auto launch) {
    for (int step = 0; step < 6; ++step) {
      const Batch batch(comm.rank(), ranks, step);
      load(batch);
      launch();
      example::finish_kernels();
      example::check(comm);
      std::vector<float> result(batch.expected.size());
      copy(result.data(), output.data(), result.size());
      correct = correct && result == batch.expected;
    }
    const double time = example::microseconds_of(launch);
    example::check(comm);
    return time;
  };

  const double ours = check_and_time(
      [&] { with_muster<<<ctas, threads>>>(comm.device(), {storage.device(), mailboxes}, layer); });
  const double theirs =
      check_and_time([&] { with_nccl<<<ctas, threads>>>(nccl_barriers.device(), layer); });
  if (comm.rank() == 0)
    std::printf("a layer on %d CTAs: Muster %.1f us, NCCL's session %.1f us\n", ctas, ours, theirs);
  return correct;
}

int main() { return example::run("mixture of experts", compare); }
