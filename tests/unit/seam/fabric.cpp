#include "seam/fabric.hpp"

#include <algorithm>
#include <atomic>

#include "seam/hidden_lock.hpp"
#include "seam/machine.hpp"

namespace muster::seam {

Fabric::Fabric(int ranks, bool strong_signals, std::uint32_t seed)
    : strong_signals_(strong_signals), gets_landed_(ranks), random_(seed), signals_from_(ranks) {}

void Fabric::put(Route route, std::span<std::uint32_t> destination, std::uint32_t value,
                 Delay delay) {
  post({Kind::put, route, destination, value, Clock::now() + delay});
}

void Fabric::get(Route route, std::span<std::uint32_t> destination, std::uint32_t value,
                 Delay delay) {
  post({Kind::get, route, destination, value, Clock::now() + delay});
}

void Fabric::put_word(Route route, std::uint32_t* destination, std::uint32_t value) {
  post({Kind::word, route, {destination, 1}, value, {}});
}

void Fabric::put_word(Route route, std::uint64_t* destination, std::uint64_t value) {
  post({Kind::word, route, {}, 0, {}, destination, value});
}

void Fabric::signal(Route route, std::uint32_t& counter) {
  // The sender's release, if it has fenced, goes ahead of the count: another thread cannot carry it
  // without gaining every rank's history.
  Cpu::add_relaxed(&counter, 0);
  post({Kind::signal, route, {&counter, 1}, 1, {}});
}

std::uint64_t Fabric::posted() {
  const HiddenLock lock(mutex_);
  return posted_;
}

bool Fabric::flushed(Route route, std::uint64_t messages) {
  {
    const HiddenLock lock(mutex_);
    const auto is_get = [&](const Message& m) {
      return m.kind == Kind::get && m.route == route && m.number < messages;
    };
    if (transfers_in_flight_ > 0 && std::ranges::any_of(in_flight_, is_get)) return false;
  }
  static_cast<void>(std::atomic_ref(gets_landed_[route.from]).load(std::memory_order_acquire));
  return true;
}

bool Fabric::step() {
  Message message;
  std::size_t position = 0;
  {
    const HiddenLock lock(mutex_);
    if (in_flight_.empty()) return false;
    position = random_() % in_flight_.size();
    message = in_flight_[position];
    if ((message.dawdles && random_() % 16 != 0) || Clock::now() < message.due) return false;
    if (message.kind == Kind::signal && follows_a_put(message)) {
      if (strong_signals_) return false;
      ++signals_past_puts_;
    }
  }
  land(message);
  const HiddenLock lock(mutex_);
  transfers_in_flight_ -= message.kind != Kind::signal ? 1 : 0;
  in_flight_[position] = in_flight_.back();
  in_flight_.pop_back();
  return true;
}

bool Fabric::idle() {
  const HiddenLock lock(mutex_);
  return in_flight_.empty();
}

void Fabric::post(Message message) {
  const HiddenLock lock(mutex_);
  message.number = posted_++;
  message.dawdles = random_() % 4 == 0;
  transfers_in_flight_ += message.kind != Kind::signal ? 1 : 0;
  signals_from_[message.route.from] += message.kind == Kind::signal ? 1 : 0;
  in_flight_.push_back(message);
}

bool Fabric::follows_a_put(const Message& signal) const {
  return transfers_in_flight_ > 0 && std::ranges::any_of(in_flight_, [&](const Message& other) {
           return other.kind == Kind::put && other.route == signal.route &&
                  other.number < signal.number;
         });
}

void Fabric::land(const Message& message) {
  if (message.kind == Kind::signal) {
    // Publishes the puts that have landed. Pairs with the acquire in the barrier's wait.
    std::atomic_ref(message.destination[0]).fetch_add(message.value, std::memory_order_release);
    return;
  }
  if (message.wide_destination != nullptr) {
    return std::atomic_ref(*message.wide_destination)
        .store(message.wide_value, std::memory_order_relaxed);
  }
  if (message.kind == Kind::word) {
    return std::atomic_ref(message.destination[0]).store(message.value, std::memory_order_relaxed);
  }
  std::fill(message.destination.begin(), message.destination.end(), message.value);
  if (message.kind == Kind::get) {
    // Pairs with the acquire in flushed().
    std::atomic_ref(gets_landed_[message.route.from]).fetch_add(1, std::memory_order_release);
  }
}

}  // namespace muster::seam
