// A set of barrier indices, as kernels find it: a communicator's own, or a reservation.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "isolation.hpp"
#include "plan.hpp"
#include "remains.hpp"
#include "window.hpp"

/// Its window holds the records and then a cache line for a Notice. Its image, which the device
/// handle points to, holds a DeviceComm, the Annex, and the declared teams and hierarchies.
struct muster_barriers {
 public:
  /// Collective.
  muster_barriers(muster_comm& comm, muster::host::Nccl& nccl, muster::host::Exchange& exchange,
                  const muster::host::Plan& sizes, bool multimem);

  /// May wait for the device.
  static void* allocate_image(muster::host::Remains& owner, const muster::host::Plan& sizes);
  void use_image(void* image) { image_ = static_cast<char*>(image); }

  // These three work in the exchange's stream.
  muster::detail::Notice* make_notice(const muster::detail::Topology& topology) const;
  void publish(const muster::host::Plan& plan, const muster::detail::Topology& topology,
               muster::detail::Notice* notice, const ncclDevComm& nccl);
  /// Zeroes the records, and what a failure writes to the notice.
  void clear() const;

  muster_comm& comm() const { return comm_; }
  muster_window_info_t storage() const { return window_.describe(multimem_); }
  const muster::detail::Attachment& attachment() const { return attachment_; }
  std::uint64_t device_handle() const { return reinterpret_cast<std::uintptr_t>(image_); }
  /// Where kernels look for their table of statistics. Once publish() has zeroed it, any stream may
  /// write it.
  std::uint64_t* table_word() const;

  std::optional<muster::host::Isolation> isolation;

 private:
  void upload(void* destination, const void* source, std::size_t bytes) const;

  muster_comm& comm_;
  cudaStream_t stream_;
  std::size_t record_bytes_;
  bool multimem_;
  muster::host::Window window_;
  char* image_ = nullptr;
  muster::detail::Attachment attachment_{};
};
