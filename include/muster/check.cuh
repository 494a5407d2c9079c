// Asking, without a round, whether any rank has failed, and saying that this one has.
#pragma once

#include "muster/coop.cuh"
#include "muster/detail/checked.hpp"
#include "muster/detail/failure.hpp"
#include "muster/device_comm.hpp"

#include "muster/detail/prologue.hpp"

namespace muster {

/// Where timeouts are final: ok if no rank had failed when the coop last read shared data, so that
/// what it read is good. A kernel that does not end with a round ends with this. It waits for
/// nobody, and vouches for data of the LSA team: docs/failures.md says what gets need.
template <class Coop>
MUSTER_DEVICE Status check_peers(Coop coop, const DeviceComm& comm) {
  const detail::Site site = detail::site_of(comm, detail::WaitKind::flag, 0, 0);
  if constexpr (detail::is_checked_build) {
    if (const Status misuse = detail::admit<detail::Gpu>(coop, site); !misuse) return misuse;
  }
  Status mine;
  if (coop.valid()) {
    if (site.notice == nullptr) return {};
    coop.sync();
    if (coop.rank() == 0) {
      detail::Gpu::fence_acquire();  // pairs with the fence after a notice
      mine = detail::read_notice<detail::Gpu>(site.notice);
    }
    if (MUSTER_LIKELY(coop.any(coop.rank() == 0 && mine))) return {};
  }
  return detail::fail<detail::Gpu>(coop, site, mine);
}

/// Where timeouts are final: broken if a failure has reached this rank. It is one load, for any
/// thread on its own, and vouches for no data. It suits the start of a kernel that should do
/// nothing after a failure.
MUSTER_DEVICE Status known_failure(const DeviceComm& comm) {
  return detail::read_notice<detail::Gpu>(detail::commons_of(detail::attachment_of(comm)).notice);
}

/// For a protocol of the caller's own, whose ranks turn out to disagree. Fails as a round with
/// unequal tags does, under the flag index `label`: the host hears of it and, where timeouts are
/// final, so does the LSA team. Any thread may call it on its own.
MUSTER_DEVICE Status report_mismatch(const DeviceComm& comm, Tag mine, Tag other,
                                     std::uint32_t label = 0) {
  return detail::report<detail::Gpu>(detail::site_of(comm, detail::WaitKind::flag, 0, label),
                                     StatusCode::mismatch, detail::NoNetwork{}, mine.value,
                                     other.value);
}

}  // namespace muster

#include "muster/detail/epilogue.hpp"
