#include "core/regions.hpp"

namespace muster::transport {
namespace {

constexpr std::uint64_t signal_size = sizeof(std::uint64_t);

void check_bounds(Place place, std::uint64_t size, std::uint64_t region_size, const char* what) {
  if (size > region_size || place.offset > region_size - size) {
    throw Refusal(what, ", ", size, " bytes at offset ", place.offset,
                  ", lies outside its region of ", region_size, " bytes");
  }
}

void check_alignment(std::uint64_t position, Place place) {
  if (position % signal_size != 0) {
    throw Refusal("a signal at offset ", place.offset, " is not aligned to 8 bytes");
  }
}

Extent extent_of(const std::shared_ptr<Region>& region, Place place, std::uint64_t size,
                 const char* what) {
  check_bounds(place, size, region->size, what);
  return {region, region->base + place.offset};
}

}  // namespace

RegionId Regions::add(std::shared_ptr<Region> region) {
  ++last_id_;
  if (region) regions_.emplace(last_id_, std::move(region));
  return last_id_;
}

std::shared_ptr<Region> Regions::find(RegionId id) const {
  const auto entry = regions_.find(id);
  return entry == regions_.end() ? nullptr : entry->second;
}

bool Regions::is_retired(RegionId id) const {
  const auto entry = regions_.find(id);
  return entry == regions_.end() ? id != 0 && id <= last_id_ : entry->second->is_retiring;
}

const std::shared_ptr<Region>& Regions::at(RegionId id, const char* what,
                                           bool may_be_retiring) const {
  const auto entry = regions_.find(id);
  if (entry == regions_.end() || (entry->second->is_retiring && !may_be_retiring)) {
    throw Refusal(what,
                  " is in no registered region; keep a window registered on every rank "
                  "until all have finished with it");
  }
  return entry->second;
}

Extent Regions::local(Place place, std::uint64_t size, const char* what) const {
  return extent_of(at(place.region, what, false), place, size, what);
}

Extent Regions::local_for_reply(Place place, std::uint64_t size) const {
  constexpr const char* what = "the target of a get";
  return extent_of(at(place.region, what, true), place, size, what);
}

Extent Regions::local_signal(Place place) const {
  Extent word = local(place, signal_size, "a signal");
  check_alignment(reinterpret_cast<std::uintptr_t>(word.address), place);
  return word;
}

void Regions::check_remote(int peer, Place place, std::uint64_t size, const char* what) const {
  const std::vector<std::uint64_t>& sizes = at(place.region, what, false)->peer_sizes;
  check_bounds(place, size, sizes.empty() ? 0 : sizes[peer], what);
}

void Regions::check_remote_signal(int peer, Place place) const {
  check_remote(peer, place, signal_size, "a signal");
  check_alignment(place.offset, place);
}

}  // namespace muster::transport
