// The kernels that test_primitives.py reads, from the templates. primitives.c is their twin.
#include "mark.h"
#include "muster/muster.cuh"

using namespace muster;

#define KERNEL(name, ...) \
  extern "C" __global__ void name(const __grid_constant__ DeviceComm comm, ##__VA_ARGS__)
#define BETWEEN_MARKS(call) \
  MARK("produce");          \
  if (call) MARK("consume")

KERNEL(grid_sync) {
  GridBarrier barrier(Cta{}, comm);
  BETWEEN_MARKS(barrier.sync(Fence::none));
}

KERNEL(grid_relaxed) {
  GridBarrier barrier(Cta{}, comm);
  BETWEEN_MARKS(barrier.sync(Order::relaxed, Fence::none));
}

KERNEL(grid_arrive) {
  GridBarrier barrier(Cta{}, comm);
  BETWEEN_MARKS(barrier.arrive(Fence::none));
}

KERNEL(tile_set, FlagSet set) {
  const TileFlags flags(Cta{}, comm, set);
  BETWEEN_MARKS(flags.set(Cta{}, TileFlags::every_peer, 1));
}

KERNEL(tile_add, FlagSet set) {
  const TileFlags flags(Cta{}, comm, set);
  BETWEEN_MARKS(flags.add(Cta{}, 1, 1, 2));
}

KERNEL(tile_wait, FlagSet set) {
  const TileFlags flags(Cta{}, comm, set);
  BETWEEN_MARKS(flags.wait(Cta{}, 0, 40));
}

KERNEL(cluster_sync) {
  LsaBarrier barrier(Cluster{}, comm, 0);
  BETWEEN_MARKS(barrier.sync());
}

KERNEL(helper_warp) {
  HelperWarp helper(comm);
  if (helper.is_helper()) {
    LsaBarrier barrier(Warp{}, comm, 0);
    BETWEEN_MARKS(helper.serve(barrier));
    return;
  }
  MARK("work");
  if (helper.arrive() && helper.wait()) MARK("resume");
}

KERNEL(packet, Packets<float4> packets, float4* values) {
  PacketMailbox<float4> mailbox(comm, packets, threadIdx.x);
  BETWEEN_MARKS(mailbox.exchange(*values, [&](int rank, float4 value) { values[rank] = value; }));
}
