// A kernel for each call. Its name says what it takes, and so what a checked build must look at.
#include <cstddef>

#include "muster/muster.cuh"

using namespace muster;
using detail::Refusal;
using detail::Trespass;
using detail::WindowMark;

static_assert(Trespass::of(0, 1000, 4, 4000).cause == Refusal::none);
static_assert(Trespass::of(0, 1001, 4, 4000).end == 4004);
static_assert(Trespass::of(3997, 1, 4, 4000).end == 4001);
static_assert(Trespass::of(0, 1ULL << 62, 4, 4000).end == UINT32_MAX, "its bytes wrap to 0");
static_assert(Trespass::of(-4ULL, 2, 4, 4000).end == UINT32_MAX, "its end wraps to 4");
static_assert(Trespass::of(1ULL << 33, 1, 1, (1ULL << 33) + 1).cause == Refusal::none);
static_assert(Trespass::of(1ULL << 33, 1, 1, 1ULL << 33).size == UINT32_MAX);

static_assert(!WindowMark::open(7).has_closed(7) && WindowMark::open(8).has_closed(7));
static_assert(!WindowMark::open(7).has_closed(WindowMark::no_serial));
static_assert(WindowMark::closed().has_closed(7) &&
              WindowMark::closed().has_closed(WindowMark::no_serial));
static_assert(!WindowMark{0x7F00'0000'0000}.has_closed(7), "NCCL's own word");

extern "C" {
__device__ std::uint64_t closed_offset = offsetof(detail::MonitorPage, closed);
__device__ std::uint64_t mark_signature = WindowMark::signature;
}

#define KERNEL(name, call)                                                                       \
  extern "C" __global__ void name([[maybe_unused]] DeviceComm comm,                              \
                                  [[maybe_unused]] Symmetric<char> bytes, std::uint32_t* word) { \
    *word = call;                                                                                \
  }

KERNEL(comm_buffer_put, Gin(Cta{}, comm).put(1, bytes + 8, bytes, 8).bits())
KERNEL(comm_buffer_put_signal, Gin(Cta{}, comm).put_signal(1, bytes + 8, bytes, 8, 0).bits())
KERNEL(comm_buffer_get, Gin(Warp{}, comm).get(1, bytes + 8, bytes, 8).bits())
KERNEL(comm_buffer_mailbox, Mailbox(comm, {bytes, 1}, 0).send(1).bits())
KERNEL(comm_buffer_packet, PacketMailbox<int>(comm, {bytes, 1}, 0).send(1).bits())
KERNEL(comm_buffer_tile_flags, TileFlags(Cta{}, comm, {bytes, 1}).set(Cta{}, 0, 0).bits())
KERNEL(comm_signal, Gin(Thread{}, comm).signal(1, 0).bits())
KERNEL(comm_wait_signal, Gin(Cta{}, comm).wait_signal(0, 1).bits())
KERNEL(comm_flush, Gin(Cta{}, comm).flush().bits())
KERNEL(comm_raise_flag, raise_flag(Cta{}, comm, word + 1, 1).bits())
KERNEL(comm_wait_flag, wait_flag(Cta{}, comm, word + 1, 1).bits())
KERNEL(comm_wait_until, wait_until(Cta{}, comm, [] { return true; }).bits())
KERNEL(comm_check_peers, check_peers(Cta{}, comm).bits())
KERNEL(comm_barrier, LsaBarrier(Cta{}, comm, 0).sync().bits())
KERNEL(comm_grid_barrier, GridBarrier(Cta{}, comm).arrive().bits())
KERNEL(buffer_local, *bytes.as<unsigned>().local())
KERNEL(buffer_peer, *bytes.as<unsigned>().peer(1))
KERNEL(buffer_multicast, *bytes.as<unsigned>().multicast())
