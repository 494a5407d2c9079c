// A network and a device that take every liberty that their interfaces allow, driven by a seed.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <functional>
#include <random>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "memory/copy_engine.hpp"
#include "network/network.hpp"

namespace muster::transport::test {

/// Messages between all ranks, delivered late and shuffled.
class Wires {
 public:
  explicit Wires(unsigned seed) : random_(seed) {}

  class End final : public Network {
   public:
    End(Wires& wires, int rank) : wires_(wires), rank_(rank) {}

    void send(int peer, std::span<const std::byte> header, std::span<const std::byte> payload,
              Delivery delivery, Transfer& transfer) override {
      auto data = std::make_shared<Data>(Data{payload, {}, &transfer});
      transfer = Transfer::busy;
      if (delivery == Delivery::push) {
        data->copy.assign(payload.begin(), payload.end());
        data->bytes = data->copy;
        data->release(Transfer::done);
      }
      std::erase_if(sent_, [](const auto& old) { return old->sender == nullptr; });
      sent_.push_back(data);
      wires_.letters_.push_back({peer, {header.begin(), header.end()}, std::move(data)});
    }

    void poll(Receiver& receiver) override { wires_.deliver(rank_, receiver); }
    void check(Receiver&) override {}

    /// As with a peer on the same host, what was offered for pulling can still be pulled.
    void disconnect(int) override {
      for (const auto& data : sent_) data->release(Transfer::failed);
    }

   private:
    friend Wires;
    struct Data {
      void release(Transfer outcome) {
        if (sender != nullptr) *std::exchange(sender, nullptr) = outcome;
      }

      std::span<const std::byte> bytes;
      std::vector<std::byte> copy;
      Transfer* sender;
    };

    Wires& wires_;
    int rank_;
    std::vector<std::shared_ptr<Data>> sent_;
  };

  std::size_t in_flight() const { return letters_.size(); }

 private:
  struct Letter {
    int receiver;
    std::vector<std::byte> header;
    std::shared_ptr<End::Data> data;
  };

  class LatePayload final : public Payload {
   public:
    LatePayload(Wires& wires, std::shared_ptr<End::Data> data)
        : wires_(wires), data_(std::move(data)) {}
    std::size_t size() const override { return data_->bytes.size(); }
    void fetch(std::byte* target, Transfer& transfer) override {
      transfer = Transfer::busy;
      wires_.fetches_.emplace_back([data = data_, target, &transfer] {
        std::memcpy(target, data->bytes.data(), data->bytes.size());
        data->release(transfer = Transfer::done);
      });
    }

   private:
    Wires& wires_;
    std::shared_ptr<End::Data> data_;
  };

  template <class T>
  T take_any(std::vector<T>& items) {
    std::swap(items[random_() % items.size()], items.back());
    T item = std::move(items.back());
    items.pop_back();
    return item;
  }

  void deliver(int rank, Network::Receiver& receiver) {
    while (!fetches_.empty() && random_() % 2 == 0) take_any(fetches_)();
    while (!letters_.empty() && random_() % 4 != 0) {
      Letter letter = take_any(letters_);
      if (letter.receiver != rank) {
        letters_.push_back(std::move(letter));
      } else if (letter.data->bytes.empty()) {
        receiver.on_message(letter.header, nullptr);
      } else {
        receiver.on_message(letter.header, std::make_unique<LatePayload>(*this, letter.data));
      }
    }
  }

  std::mt19937 random_;
  std::vector<Letter> letters_;
  std::vector<std::function<void()>> fetches_;
};

/// Works on host memory, and only when told to, or when somebody waits and checks on it.
class LateEngine final : public CopyEngine {
 public:
  explicit LateEngine(std::size_t staging_size) : staging_(staging_size) {}

  std::span<std::byte> staging() override { return staging_; }

  void copy_out(Queue queue, std::span<std::byte> target, const std::byte* source) override {
    touched.push_back(source);
    work(queue).emplace_back([=] { std::memcpy(target.data(), source, target.size()); });
  }

  void copy_in(std::byte* target, std::span<const std::byte> source) override {
    touched.push_back(target);
    std::vector<std::byte> taken;
    if (is_one_store(target, source.size())) taken.assign(source.begin(), source.end());
    work(Queue::writes).emplace_back([=] {
      std::memcpy(target, taken.empty() ? source.data() : taken.data(), source.size());
    });
  }

  void mark(Queue queue, std::atomic<std::uint64_t>& counter, std::uint64_t value) override {
    ++batches;
    work(queue).emplace_back([&counter, value] { counter = value; });
    if (is_prompt) run_all();
  }

  void check() override {
    if (is_broken) throw Error(Fault::system, "the device is broken");
    if (!is_stuck) run_all();
  }

  std::mutex& signal_mutex() override { return mutex_; }

  /// Returns whether there was anything to do.
  bool run_one(Queue queue) {
    if (work(queue).empty()) return false;
    work(queue).front()();
    work(queue).pop_front();
    return true;
  }

  void run_all() {
    while (run_one(Queue::reads) || run_one(Queue::writes)) {
    }
  }

  bool is_prompt = false;
  bool is_stuck = false;
  bool is_broken = false;
  int batches = 0;
  std::vector<const std::byte*> touched;

 private:
  std::deque<std::function<void()>>& work(Queue queue) { return work_[static_cast<int>(queue)]; }

  std::vector<std::byte> staging_;
  std::array<std::deque<std::function<void()>>, 2> work_;
  std::mutex mutex_;
};

}  // namespace muster::transport::test
