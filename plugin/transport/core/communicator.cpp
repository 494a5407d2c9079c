#include "core/communicator.hpp"

#include <algorithm>
#include <utility>

#include "base/log.hpp"
#include "core/caretaker.hpp"
#include "memory/device_memory.hpp"

namespace muster::transport {
namespace {

using namespace std::chrono_literals;

constexpr Duration between_checks = 10ms;
/// A longer gap between checks means that this process was stopped, which is not the peer's fault.
constexpr Duration longest_gap = 250ms;
/// Teardown may be an abort, so it waits less for a stalled peer.
constexpr Duration teardown_patience = 5s;
constexpr Duration device_patience = 60s;
/// How long the caretaker keeps polling after something has moved.
constexpr Duration eagerness = 200us;

/// Pushed payloads wait in the receiver's heap, so their limit falls as the ranks grow.
std::size_t push_limit(std::size_t ranks) {
  constexpr std::size_t budget = 2 << 20;
  return std::clamp<std::size_t>(budget / (ranks * window), 8, small_chunk);
}

}  // namespace

// Waiting

Communicator::Lock Communicator::acquire() {
  Lock lock(mutex_, std::try_to_lock);
  if (!lock) {
    ++waiting_for_lock_;
    lock.lock();
    --waiting_for_lock_;
  }
  return lock;
}

/// For threads that poll in a loop, and would otherwise never let another have the lock.
Communicator::Lock Communicator::try_acquire() {
  return waiting_for_lock_ > 0 ? Lock() : Lock(mutex_, std::try_to_lock);
}

template <class Condition>
bool Communicator::wait(Lock& lock, Duration timeout, Condition is_met) {
  const auto deadline = Clock::now() + timeout;
  for (std::uint64_t seen = movement(); step(), !is_met();) {
    if (Clock::now() > deadline) return false;
    const bool has_moved = std::exchange(seen, movement()) != movement();
    lock.unlock();
    // On a busy machine, a yield would give away a whole time slice.
    if (!has_moved) std::this_thread::sleep_for(20us);
    lock = acquire();
  }
  return true;
}

/// Waits for as long as things move. Links to stalled peers fail meanwhile, which frees their work.
template <class Condition>
bool Communicator::drain(Lock& lock, Condition is_met) {
  if (wait(lock, teardown_patience, is_met)) return true;
  ++draining_threads_;
  bool is_drained = false;
  for (std::uint64_t before = -1; !is_drained && std::exchange(before, movement()) != movement();) {
    is_drained = wait(lock, teardown_patience, is_met);
  }
  --draining_threads_;
  return is_drained;
}

template <class Condition>
void Communicator::await_all(Lock& lock, const char* event, Condition has_happened) {
  const auto is_settled = [&](const auto& link) {
    return has_happened(*link) || link->state() != Link::State::open;
  };
  const auto is_hopeless = [&](const auto& link) {
    return !has_happened(*link) && link->state() != Link::State::open;
  };
  wait(lock, settings_.setup_timeout, [&] {
    return std::ranges::all_of(links_, is_settled) || std::ranges::any_of(links_, is_hopeless);
  });
  if (const auto link = std::ranges::find_if(links_, is_hopeless); link != links_.end()) {
    throw Error(Fault::peer, "the connection with rank ", (*link)->peer(), " ended before ", event,
                " came; see its log");
  }
  if (const auto link = std::ranges::find_if_not(links_, is_settled); link != links_.end()) {
    throw Error(Fault::peer, "nothing came from rank ", (*link)->peer(), " in ",
                to_text(settings_.setup_timeout), " of waiting for ", event,
                "; check that it is running and that no firewall is in the way, or raise "
                "MUSTER_TRANSPORT_SETUP_TIMEOUT");
  }
}

// Setting up and tearing down

Communicator::Communicator(std::unique_ptr<Network> network, std::span<const Key> keys, int rank,
                           Settings settings, Devices devices)
    : rank_(rank),
      key_(keys[rank]),
      settings_(std::move(settings)),
      devices_(std::move(devices)),
      network_(std::move(network)) {
  for (int peer = 0; peer < std::ssize(keys); ++peer) {
    links_.push_back(
        std::make_unique<Link>(Route{*network_, rank, peer, keys[peer], push_limit(keys.size())},
                               regions_, [this](const std::string& error) { report(error); }));
  }
  try {
    Lock lock = acquire();
    await_all(lock, "its first message", [](const Link& link) { return link.has_said_hello(); });
    caretaker_ = start_caretaker([this] { return look_after(); });
  } catch (...) {
    shut_down();
    throw;
  }
}

Communicator::~Communicator() {
  caretaker_ = {};
  try {
    Lock lock = acquire();
    for (const auto& link : links_) link->say_goodbye();
    drain(lock, [&] { return std::ranges::all_of(links_, &Link::is_delivered); });
  } catch (const std::exception& error) {
    log(Severity::warning, error.what());
  }
  shut_down();
}

/// Gets every buffer back from the network and the devices, before either goes.
void Communicator::shut_down() {
  Lock lock = acquire();
  for (const auto& link : links_) link->hang_up();
  drain(lock, [&] { return std::ranges::all_of(links_, &Link::is_idle); });
}

RegionId Communicator::register_region(const Registration& registration) {
  std::shared_ptr<Region> region;
  std::exception_ptr failure;
  try {
    region = make_region(registration);
  } catch (...) {
    failure = std::current_exception();
  }

  Lock lock = acquire();
  const RegionId id = regions_.add(region);
  for (const auto& link : links_) {
    link->announce(id, region ? std::optional(region->size) : std::nullopt);
  }
  if (failure) std::rethrow_exception(failure);
  try {
    region->peer_sizes = gather_sizes(lock, id);
  } catch (...) {
    regions_.remove(id);
    throw;
  }
  return id;
}

std::shared_ptr<Region> Communicator::make_region(const Registration& registration) {
  const auto address = reinterpret_cast<std::uintptr_t>(registration.base);
  if ((address == 0 && registration.size > 0) || address + registration.size < address) {
    throw Error(Fault::caller, "cannot register ", registration.size, " bytes at ",
                static_cast<void*>(registration.base), ": that is not memory");
  }
  auto region =
      std::make_shared<Region>(Region{registration.base, registration.size, &host_memory_});
  if (region->size == 0) return region;
  // NCCL also calls it host memory where only a GPU has been given access to it.
  if (!registration.is_on_device && HostMemory::can_reach(region->base)) return region;

  const int device = devices_.owner_of(region->base);
  if (registration.signals_are_never_reset) {
    region->signal_cache.emplace();
    if (settings_.host_signals) {
      region->relocation = devices_.relocate_to_host(region->base, region->size);
    }
  }
  if (region->relocation) {
    region->base = region->relocation.get();
  } else {
    region->memory = &memory_of_device(device);
  }
  return region;
}

Memory& Communicator::memory_of_device(int device) {
  if (const Lock lock = acquire(); device_memories_.contains(device)) {
    return *device_memories_[device];
  }
  // Opening a device can take a second, during which traffic must go on.
  auto memory = std::make_unique<DeviceMemory>(devices_.open(device, DeviceMemory::staging_size()),
                                               device_patience);
  const Lock lock = acquire();
  return *device_memories_.try_emplace(device, std::move(memory)).first->second;
}

std::vector<std::uint64_t> Communicator::gather_sizes(Lock& lock, RegionId id) {
  await_all(lock, "its part of a registration",
            [&](const Link& link) { return link.announcements.contains(id); });
  std::vector<std::uint64_t> sizes;
  for (const auto& link : links_) {
    const std::optional<std::uint64_t> size = link->announcements.at(id);
    link->announcements.erase(link->announcements.begin(), link->announcements.upper_bound(id));
    if (!size) {
      throw Error(Fault::peer, "rank ", link->peer(),
                  " could not register its memory; see its log");
    }
    sizes.push_back(*size);
  }
  return sizes;
}

void Communicator::deregister_region(RegionId id) {
  // Goes after the lock, because undoing a relocation may wait for the application.
  std::shared_ptr<Region> region;
  Lock lock = acquire();
  step();  // what has already arrived is in time
  region = regions_.find(id);
  if (!region) throw Error(Fault::caller, "cannot deregister a region that is not registered");
  region->is_retiring = true;
  constexpr long table_and_this_function = 2;
  const bool is_free = drain(lock, [&] { return region.use_count() == table_and_this_function; });
  regions_.remove(id);
  if (!is_free) {
    fail_all("a transfer would not end");
    throw Error(Fault::system, "a region is still in use by a transfer that will not end");
  }
}

Context& Communicator::create_context(int count) {
  if (count < 0) throw Error(Fault::caller, "cannot create ", count, " contexts");
  const Lock lock = acquire();
  return contexts_.emplace_back(Context{this, count});
}

void Communicator::destroy_context(Context& context) {
  Lock lock = acquire();
  if (!drain(lock, [&] { return std::ranges::all_of(context.requests, &Request::is_done); })) {
    fail_all("a transfer would not end");
  }
  contexts_.remove_if([&](const Context& other) { return &other == &context; });
}

// Data calls

template <class Action>
Request& Communicator::post(Context& context, int index, std::uint32_t peer, Action action) {
  const Lock lock = acquire();
  Request& request = context.requests.emplace_front(Request{&context});
  request.position = context.requests.begin();
  Completion completion(&request);
  if (peer >= links_.size()) {
    // Nobody knows whom it was meant for, so no later signal can be trusted.
    fail_all(concat("a request is for rank ", peer, " of ", links_.size()));
  } else if (index < 0 || index >= context.count) {
    links_[peer]->fail(concat("a request is for context ", index, " of ", context.count));
  } else {
    action(*links_[peer], std::move(completion));
  }
  return request;
}

Request& Communicator::put(Context& context, int index, std::uint32_t peer, const Put& put) {
  return post(context, index, peer,
              [&](Link& link, Completion done) { link.put(put, std::move(done)); });
}

Request& Communicator::get(Context& context, int index, std::uint32_t peer, const Get& get) {
  return post(context, index, peer,
              [&](Link& link, Completion done) { link.get(get, std::move(done)); });
}

Request& Communicator::refuse(Context& context, std::uint32_t peer, const std::string& why) {
  return post(context, 0, peer, [&](Link& link, Completion) { link.fail(why); });
}

bool Communicator::test(Request& request) {
  const Lock lock = try_acquire();
  if (!lock) return false;
  // NCCL mostly calls progress between two tests of a request, but in one place it only tests.
  if (!request.is_done && std::exchange(request.tested_at_step, steps_) == steps_) step();
  if (!request.is_done) return false;
  request.context->requests.erase(request.position);
  return true;
}

// The loop

void Communicator::progress() {
  if (const Lock lock = try_acquire()) step();
}

void Communicator::step() try {
  steps_.store(steps_ + 1, std::memory_order_relaxed);
  // Links take turns at being first in line for staging.
  const auto for_each_link = [&](void (Link::*action)()) {
    const std::size_t first = steps_ % links_.size();
    for (std::size_t i = first; i < links_.size(); ++i) (*links_[i].*action)();
    for (std::size_t i = 0; i < first; ++i) (*links_[i].*action)();
  };
  for_each_link(&Link::send);
  network_->poll(*this);
  for_each_link(&Link::receive);
  for (const auto& [device, memory] : device_memories_) memory->submit();
  check();
} catch (const std::exception& error) {
  fail_all(error.what());
}

void Communicator::check() {
  const auto now = Clock::now();
  if (now - last_check_ < between_checks) return;
  const Duration elapsed = std::min(now - std::exchange(last_check_, now), longest_gap);
  Duration stall_timeout = settings_.stall_timeout;
  if (draining_threads_ > 0) stall_timeout = std::min(stall_timeout, teardown_patience);
  network_->check(*this);
  for (const auto& link : links_) link->check(elapsed, stall_timeout);
  for (const auto& [device, memory] : device_memories_) memory->check(elapsed);
}

bool Communicator::look_after() {
  if (std::exchange(steps_seen_by_caretaker_, steps_) != steps_) return false;
  const Lock lock = try_acquire();
  if (!lock) return false;
  const std::uint64_t before = movement();
  step();
  steps_seen_by_caretaker_ = steps_;
  if (movement() != before) caretaker_last_busy_ = Clock::now();
  return Clock::now() - caretaker_last_busy_ < eagerness;
}

std::uint64_t Communicator::movement() const {
  std::uint64_t sum = 0;
  for (const auto& link : links_) sum += link->movement();
  return sum;
}

void Communicator::on_message(std::span<const std::byte> header, std::unique_ptr<Payload> payload) {
  const auto message = decode(header, payload ? payload->size() : 0, key_, links_.size());
  if (message && links_[message->sender]->on_message(*message, std::move(payload))) return;
  if (!std::exchange(has_dropped_message_, true)) {
    log(Severity::warning,
        concat("rank ", rank_, " dropped a stray or malformed message, and will not log others"));
  }
}

void Communicator::on_lost(int peer, const std::string& why) { links_[peer]->on_lost(why); }

void Communicator::report(const std::string& error) {
  log(Severity::warning, concat("rank ", rank_, " is ", error));
  has_error_ = true;
}

void Communicator::fail_all(const std::string& why) {
  for (const auto& link : links_) link->fail(why);
}

}  // namespace muster::transport
