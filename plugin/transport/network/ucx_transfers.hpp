// Ties UCX's requests to Transfers.
#pragma once

#include <list>

#include "network/network.hpp"
#include "network/ucx_library.hpp"

namespace muster::transport {

class UcxTransfers : Immovable {
 public:
  explicit UcxTransfers(ucp_context_h context) : context_(context) {}
  /// After the worker has gone, and before the context does.
  ~UcxTransfers();

  void send(ucp_ep_h endpoint, unsigned message_id, std::span<const std::byte> header,
            std::span<const std::byte> payload, Delivery delivery, Transfer& transfer);

  /// Uses up a rendezvous descriptor.
  void fetch(ucp_worker_h worker, void* descriptor, std::span<std::byte> target,
             Transfer& transfer);

  /// Reports the pulls that have ended.
  void collect();

 private:
  /// UCX 1.16 and later crash when a peer dies during a rendezvous, if they registered the buffer
  /// themselves and may not patch mmap. So each end of a pull registers its own.
  struct Pull {
    Transfer& reported;
    ucp_mem_h memory = nullptr;
    Transfer state = Transfer::busy;
  };

  /// Returns the parameters of the request.
  ucp_request_param_t start_pull(std::span<const std::byte> bytes, Transfer& transfer);

  const UcxLibrary& ucx_ = UcxLibrary::get();
  ucp_context_h context_;
  std::list<Pull> pulls_;
};

}  // namespace muster::transport
