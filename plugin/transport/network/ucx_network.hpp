// The network as UCX active messages: shared memory within a host, TCP between hosts.
#pragma once

#include <deque>
#include <vector>

#include "base/settings.hpp"
#include "network/interface.hpp"
#include "network/network.hpp"
#include "network/rendezvous.hpp"
#include "network/ucx_transfers.hpp"

namespace muster::transport {

class UcxNetwork final : public Network {
 public:
  UcxNetwork(const Interface& interface, const Settings& settings);
  ~UcxNetwork() override;

  /// What the other ranks need in order to connect.
  std::vector<std::byte> address() const;

  /// Once, with a contact for every rank, this one included.
  void connect(std::vector<Contact> contacts);

  void send(int peer, std::span<const std::byte> header, std::span<const std::byte> payload,
            Delivery delivery, Transfer& transfer) override;
  void poll(Receiver& receiver) override;
  void check(Receiver& receiver) override;
  void disconnect(int peer) override;

 private:
  struct Peer {
    ucp_ep_h endpoint = nullptr;
    Socket lifeline;
    ucs_status_t status = UCS_OK;
  };

  /// UCX forbids most calls inside its callback, so messages wait here until it has returned.
  struct Arrival {
    std::vector<std::byte> header;
    std::unique_ptr<Payload> payload;
  };

  static ucs_status_t on_active_message(void* self, const void* header, std::size_t header_size,
                                        void* data, std::size_t size,
                                        const ucp_am_recv_param_t* parameters) noexcept;
  void forget_closed_endpoints();

  const UcxLibrary& ucx_ = UcxLibrary::get();
  Duration stall_timeout_;
  std::vector<Peer> peers_;
  std::unique_ptr<ucp_context, void (*)(ucp_context_h)> context_;
  std::unique_ptr<UcxTransfers> transfers_;
  std::unique_ptr<ucp_worker, void (*)(ucp_worker_h)> worker_;
  std::vector<void*> closing_;  ///< UCX's requests to close endpoints
  std::deque<Arrival> arrivals_;
  bool is_receiving_ = true;
  bool is_out_of_memory_ = false;
};

}  // namespace muster::transport
