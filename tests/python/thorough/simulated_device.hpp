// The C ABI on CPU threads, for the doctor's kernels. A CTA is one thread. A transfer lands only
// when a fence, a signal or the end of its kernel demands it.
#pragma once

#include <muster_device.h>

#include <atomic>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <thread>
#include <tuple>
#include <vector>

/// What simulation.py sets.
extern "C" {
uint64_t copy_stride;
bool waits_return_at_once, transfers_are_lost, joins_only_rails;
}

// In place of basics.h.
#define MUSTER_CHECK_BASICS_H
#define DEVICE inline
#define THREAD(axis) thread_index
#define THREADS(axis) thread_count
#define CTA(axis) cta_index
#define __shared__ static
inline thread_local uint32_t thread_index, thread_count, cta_index;
inline void add_to(uint32_t* total, uint32_t amount) { std::atomic_ref(*total) += amount; }
inline void raise_to(uint32_t* most, uint32_t value) { std::atomic_ref(*most).store(value); }
inline uint32_t mix(uint32_t a, uint32_t b) {
  return ((a + 1) * 0x9E3779B97F4A7C15 + b) * 0xD1B54A32D192ED03 >> 32;
}
/// Where a fault should show, a late rank is later than any thread's start.
inline void idle_for(uint64_t ns) {
  std::this_thread::sleep_for(std::chrono::nanoseconds(waits_return_at_once ? 20'000'000 : ns));
}

#include "kernels.cuh"

namespace {

enum Place { in_lsa, in_gin, in_hierarchy, in_grid, in_cta, in_flags, in_tiles, in_signals };
using Key = std::tuple<Place, uint64_t, uint64_t>;
struct Transfer {
  uint32_t fences;
  uint64_t to, from, bytes;
};

std::mutex mutex;
std::condition_variable changed;
std::map<Key, uint64_t> counts;
std::map<std::tuple<uint32_t, uint32_t, uint32_t>, std::deque<std::vector<char>>> mail;
thread_local const Plan* own;
thread_local std::vector<Transfer> pending;
thread_local Key awaited;
thread_local uint64_t goal;

uint64_t add(Key key, uint64_t amount = 1) {
  const std::scoped_lock lock(mutex);
  changed.notify_all();
  return counts[key] += amount;
}

template <class Condition>
muster_status_t await(Condition condition) {
  std::unique_lock lock(mutex);
  const bool met = changed.wait_for(lock, std::chrono::seconds(20), condition);
  return met ? 0 : MUSTER_STATUS_TIMED_OUT << 20;
}

muster_status_t await(Key key, uint64_t least) {
  return waits_return_at_once ? 0 : await([&] { return counts[key] >= least; });
}

void land(uint32_t fence) {
  std::erase_if(pending, [&](const Transfer& each) {
    if ((each.fences & fence) == 0) return false;
    if (!transfers_are_lost)
      std::memcpy(reinterpret_cast<void*>(each.to), reinterpret_cast<void*>(each.from), each.bytes);
    return true;
  });
}

/// A barrier is its team and its index, and a coop is its number of CTAs.
muster_session_t arrive(Place place, muster_coop_t coop, muster_barrier_t barrier, uint32_t fence) {
  land(fence);
  const uint32_t team = barrier >> 32;
  const bool is_near = place == in_lsa || team == MUSTER_HIERARCHY_LSA;
  const bool on_rail = place == in_gin && team == MUSTER_TEAM_RAIL;
  const uint32_t ranks = is_near ? own->lsa_size : on_rail ? own->size / own->lsa_size : own->size;
  const uint64_t members = ranks * (place == in_grid ? own->units : coop);
  awaited = {place, barrier, is_near ? first_near(*own) : on_rail ? lsa_rank(*own) : 0};
  goal = (add(awaited) + members - 1) / members * members;
  return 0;
}

muster_session_t meet_in_cta() {
  const Key key{in_cta, own->rank, cta_index};
  const uint64_t least = (add(key) + 1) / 2 * 2;
  return await([&] { return counts[key] >= least; });
}

uint64_t on_rank(uint64_t address, uint32_t rank) {
  return address + rank * copy_stride - own->rank * copy_stride;
}

muster_status_t post(uint32_t peer, Transfer transfer) {
  const bool on_rail = peer % own->lsa_size == lsa_rank(*own);
  if (joins_only_rails && !on_rail) return MUSTER_STATUS_BAD_ARGUMENT << 20;
  if (on_rail && transfer.fences == MUSTER_FENCE_PUT) transfer.fences |= MUSTER_FENCE_RAIL_PUT;
  pending.push_back(transfer);
  return 0;
}

/// The CTA has a worker and, after the rest of its warp, a helper if it wants one.
void launch(void (*kernel)(const Plan&), const Plan& plan, uint32_t ctas, bool has_helper) {
  std::vector<std::jthread> threads;
  for (uint32_t cta = 0; cta < ctas; ++cta) {
    for (uint32_t thread = 0; thread <= (has_helper ? 32 : 0); thread += 32) {
      threads.emplace_back([=, &plan] {
        own = &plan, cta_index = cta, thread_index = thread, thread_count = has_helper ? 33 : 1;
        kernel(plan);
        land(MUSTER_FENCE_ALL);
      });
    }
  }
}

}  // namespace

using u64 = uint64_t;
using u32 = uint32_t;
using i32 = int32_t;

extern "C" {

void reset() { counts.clear(), mail.clear(); }

u64 muster_coop_cta() { return 1; }
u64 muster_coop_warp() { return 1; }
u64 muster_coop_cluster(u64) { return 2; }
void muster_coop_sync(u64) {}
void muster_launch_dependents() {}
i32 muster_gin_contexts(u64) { return 1; }
u32 muster_session_status(u64 session) { return session; }
u64 muster_local_pointer(u64 window, u64 offset) { return window + offset; }
u64 muster_peer_pointer(u64 window, u64 offset, i32 peer) {
  return on_rank(window + offset, first_near(*own) + peer);
}

u64 muster_lsa_barrier(i32 team, u32 index) { return u64(team) << 32 | index; }
u64 muster_lsa_open(u64, u64, u64) { return 0; }
u64 muster_lsa_arrive(u64, u64 coop, u64 barrier, u64, u32) {
  return arrive(in_lsa, coop, barrier, 0);
}
u64 muster_lsa_wait(u64, u64, u64, u64, u32, u64) { return await(awaited, goal); }
u64 muster_lsa_sync(u64, u64 coop, u64 barrier, u64, u32, u64) {
  return arrive(in_lsa, coop, barrier, 0), await(awaited, goal);
}
u64 muster_lsa_sync_tagged(u64, u64 coop, u64 barrier, u64, u32, u64, u32) {
  return muster_lsa_sync(0, coop, barrier, 0, 0, 0);
}

#define BARRIER(prefix, place)                                                              \
  u64 prefix##barrier(i32 team, u32 index, i32) { return muster_lsa_barrier(team, index); } \
  u64 prefix##open(u64, u64, u64) { return 0; }                                             \
  u64 prefix##arrive(u64, u64 coop, u64 barrier, u64, u32, u32 fence) {                     \
    return arrive(place, coop, barrier, fence);                                             \
  }                                                                                         \
  u64 prefix##wait(u64, u64, u64, u64, u32, u64) { return await(awaited, goal); }           \
  u64 prefix##sync(u64, u64 coop, u64 barrier, u64, u32, u32 fence, u64) {                  \
    return arrive(place, coop, barrier, fence), await(awaited, goal);                       \
  }                                                                                         \
  u64 prefix##sync_tagged(u64, u64 coop, u64 barrier, u64, u32, u32 fence, u64, u32) {      \
    return prefix##sync(0, coop, barrier, 0, 0, fence, 0);                                  \
  }
BARRIER(muster_gin_, in_gin)
BARRIER(muster_, in_hierarchy)
BARRIER(muster_grid_, in_grid)

u64 muster_helper_last_warp(u32) { return 0; }
i32 muster_helper_is_helper(u64) { return thread_index == 32; }
u64 muster_helper_arrive(u64, u64, u64) { return meet_in_cta(); }
u64 muster_helper_take_cue(u64, u64, u64) { return meet_in_cta(); }
u64 muster_helper_wait(u64, u64, u64) { return meet_in_cta(); }
u64 muster_helper_reply(u64, u64, u64, u32 status) { return meet_in_cta() | status; }

u32 muster_gin_put(u64, u64, i32, i32 peer, u64 to, u64 at, u64 from, u64 start, u64 bytes) {
  return post(peer, {MUSTER_FENCE_PUT, on_rank(to + at, peer), from + start, bytes});
}
u32 muster_gin_get(u64, u64, i32, i32 peer, u64 to, u64 at, u64 from, u64 start, u64 bytes) {
  return post(peer, {MUSTER_FENCE_GET, to + at, on_rank(from + start, peer), bytes});
}
u32 muster_gin_put_signal(u64, u64, i32, i32 peer, u64 to, u64 at, u64 from, u64 start, u64 bytes,
                          u32 signal, u64 value) {
  const u32 status = muster_gin_put(0, 0, 0, peer, to, at, from, start, bytes);
  land(MUSTER_FENCE_PUT);
  add({in_signals, peer, signal}, value);
  return status;
}
u32 muster_gin_wait_signal(u64, u64, i32, u32 signal, u64 least, u64, i32) {
  return await({in_signals, own->rank, signal}, least);
}
u32 muster_gin_flush(u64, u64, i32, u64) { return land(MUSTER_FENCE_GET), 0; }

u32 muster_comm_raise_flag(u64, u64, u64 flag, u32 value) {
  *reinterpret_cast<u32*>(flag) = value;
  return add({in_flags, flag, 0}), 0;
}
u32 muster_wait_flag(u64, u64, u64 flag, u32 least, u64, i32, u32) {
  return await({in_flags, flag, 0}, least);
}

// Each launch has flags of its own.
u64 muster_flag_set(u32 count, u32) { return count; }
u64 muster_tile_flags_open(u64, u64, u64, u64, u64, u32) {
  return add({in_cta, own->rank, cta_index});
}
u32 muster_tile_flags_add(u64, u64, u64, u64, u64, u64 epoch, i32 peer, u32 flag, u32 amount) {
  return add({in_tiles, first_near(*own) + peer, epoch << 32 | flag}, amount), 0;
}
u32 muster_tile_flags_set(u64, u64, u64, u64, u64, u64 epoch, i32, u32 flag) {
  for (u32 peer = 0; peer < own->lsa_size; ++peer)
    muster_tile_flags_add(0, 0, 0, 0, 0, epoch, peer, flag, 1);
  return 0;
}
u32 muster_tile_flags_wait(u64, u64, u64, u64, u64, u64 epoch, u32 first, u32 count, u64, u32 least,
                           i32, u32) {
  u32 status = 0;
  for (u32 flag = first; flag < first + count && status == 0; ++flag)
    status = await({in_tiles, own->rank, epoch << 32 | flag}, least);
  return status;
}

u32 muster_packet_send(u64, u64, u64, u32, u32 box, u32 bytes, u64 values, u32 stride) {
  const std::scoped_lock lock(mutex);
  for (u32 peer = 0; peer < own->lsa_size; ++peer) {
    const char* value = reinterpret_cast<const char*>(values) + peer * stride;
    mail[{first_near(*own) + peer, box, lsa_rank(*own)}].emplace_back(value, value + bytes);
  }
  return changed.notify_all(), 0;
}
u32 muster_packet_receive(u64, u64, u64, u32, u32 box, u32 bytes, u64 values, u64, u32) {
  u32 status = 0;
  for (u32 peer = 0; peer < own->lsa_size && status == 0; ++peer) {
    status = await([&] {
      auto& queue = mail[{own->rank, box, peer}];
      if (queue.empty()) return waits_return_at_once;
      std::memcpy(reinterpret_cast<char*>(values) + peer * bytes, queue.front().data(), bytes);
      return queue.pop_front(), true;
    });
  }
  return status;
}
u32 muster_mailbox_send(u64, u64, u64, u32, u32 box, u64 value) {
  return muster_packet_send(0, 0, 0, 0, box, 8, reinterpret_cast<u64>(&value), 0);
}
u32 muster_mailbox_receive(u64, u64, u64, u32, u32 box, u64 values, u64, u32) {
  return muster_packet_receive(0, 0, 0, 0, box, 8, values, 0, 0);
}
}
