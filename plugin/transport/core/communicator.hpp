// One rank's end of a group of ranks: its regions, its links, and the loop that drives them.
#pragma once

#include <atomic>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "base/settings.hpp"
#include "core/link.hpp"
#include "memory/copy_engine.hpp"
#include "memory/host_memory.hpp"

namespace muster::transport {

/// How to reach memory that the CPU cannot.
struct Devices {
  std::function<int(const std::byte* address)> owner_of;
  std::function<std::unique_ptr<CopyEngine>(int device, std::size_t staging_size)> open;
  /// May return null. See memory/cuda_relocation.hpp.
  std::function<std::shared_ptr<std::byte>(std::byte* base, std::size_t size)> relocate_to_host;
};

struct Registration {
  std::byte* base = nullptr;
  std::uint64_t size = 0;
  bool is_on_device = false;
  bool signals_are_never_reset = false;
};

/// Any thread may call any function. Setting up and tearing down wait for the other ranks, and
/// throw. Data calls do neither, because an error would end NCCL's progress thread and hang the
/// GPU: what cannot be done is logged, shows in `has_error`, and completes as dropped.
class Communicator : Network::Receiver, Immovable {
 public:
  /// Collective: returns when every rank has been heard from. `keys` has one for each rank.
  Communicator(std::unique_ptr<Network> network, std::span<const Key> keys, int rank,
               Settings settings, Devices devices);
  /// Delivers what is still on its way, and says goodbye.
  virtual ~Communicator();

  /// Collective. The ranks' sizes may differ. If one rank fails, all do.
  RegionId register_region(const Registration& registration);
  /// Once this returns, the memory is not touched again.
  void deregister_region(RegionId id);

  Context& create_context(int count);
  /// Finishes the context's requests first.
  void destroy_context(Context& context);

  /// `index` picks one of the GIN contexts in `context`.
  Request& put(Context& context, int index, std::uint32_t peer, const Put& put);
  Request& get(Context& context, int index, std::uint32_t peer, const Get& get);
  /// For a request that the caller has found to be bad.
  Request& refuse(Context& context, std::uint32_t peer, const std::string& why);

  /// Frees the request if it is complete.
  bool test(Request& request);
  void progress();
  bool has_error() const { return has_error_; }

 private:
  using Lock = std::unique_lock<std::mutex>;

  void on_message(std::span<const std::byte> header, std::unique_ptr<Payload> payload) override;
  void on_lost(int peer, const std::string& why) override;

  Lock acquire();
  Lock try_acquire();
  void step();
  void check();
  bool look_after();
  template <class Condition>
  bool wait(Lock& lock, Duration timeout, Condition is_met);
  template <class Condition>
  bool drain(Lock& lock, Condition is_met);
  template <class Condition>
  void await_all(Lock& lock, const char* event, Condition has_happened);
  template <class Action>
  Request& post(Context& context, int index, std::uint32_t peer, Action action);

  std::shared_ptr<Region> make_region(const Registration& registration);
  Memory& memory_of_device(int device);
  std::vector<std::uint64_t> gather_sizes(Lock& lock, RegionId id);
  std::uint64_t movement() const;
  void report(const std::string& error);
  void fail_all(const std::string& why);
  void shut_down();

  const int rank_;
  const Key key_;
  const Settings settings_;
  const Devices devices_;

  std::atomic<bool> has_error_ = false;
  std::atomic<std::uint64_t> steps_ = 0;
  std::atomic<int> waiting_for_lock_ = 0;

  std::mutex mutex_;  // guards the rest
  HostMemory host_memory_;
  std::map<int, std::unique_ptr<Memory>> device_memories_;
  Regions regions_;
  std::list<Context> contexts_;
  std::vector<std::unique_ptr<Link>> links_;
  std::unique_ptr<Network> network_;  // points into the links, so it goes first
  Clock::time_point last_check_ = Clock::now();
  int draining_threads_ = 0;
  bool has_dropped_message_ = false;

  std::uint64_t steps_seen_by_caretaker_ = 0;
  Clock::time_point caretaker_last_busy_;
  std::jthread caretaker_;
};

}  // namespace muster::transport
