// Registered memory, and the checks that keep every access inside it.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "core/message.hpp"
#include "memory/memory.hpp"

namespace muster::transport {

struct Region {
  std::byte* base = nullptr;
  std::uint64_t size = 0;
  Memory* memory = nullptr;
  /// Keeps `base` valid where it is the CPU's view of what was registered as device memory.
  std::shared_ptr<std::byte> relocation;
  /// Present where the application has promised never to reset a signal.
  std::optional<SignalCache> signal_cache;
  /// By rank; empty until all have registered.
  std::vector<std::uint64_t> peer_sizes;
  /// Set while deregistration waits: only work that has already begun may touch the region.
  bool is_retiring = false;
};

/// Checked bytes of a local region. Deregistration waits until the last of these has gone.
struct Extent {
  std::shared_ptr<Region> region;
  std::byte* address = nullptr;
};

/// A request that breaks the rules. It ends the link that it was for, and no other.
class Refusal : public Error {
 public:
  template <class... Parts>
  explicit Refusal(const Parts&... parts) : Error(Fault::caller, parts...) {}
};

/// Each check throws a Refusal that starts with `what`, such as "the source of a put".
class Regions {
 public:
  /// Uses up a number even for a registration that failed, so that the ranks stay in step.
  RegionId add(std::shared_ptr<Region> region);
  void remove(RegionId id) { regions_.erase(id); }
  /// Null if there is none.
  std::shared_ptr<Region> find(RegionId id) const;

  /// Whether this was a region once, and is gone or going.
  bool is_retired(RegionId id) const;

  Extent local(Place place, std::uint64_t size, const char* what) const;
  /// The same for the data of a get, which may still land in a retiring region.
  Extent local_for_reply(Place place, std::uint64_t size) const;
  Extent local_signal(Place place) const;

  void check_remote(int peer, Place place, std::uint64_t size, const char* what) const;
  void check_remote_signal(int peer, Place place) const;

 private:
  const std::shared_ptr<Region>& at(RegionId id, const char* what, bool may_be_retiring) const;

  std::unordered_map<RegionId, std::shared_ptr<Region>> regions_;
  RegionId last_id_ = 0;
};

}  // namespace muster::transport
