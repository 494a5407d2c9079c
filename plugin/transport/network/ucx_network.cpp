#include "network/ucx_network.hpp"

#include <poll.h>

#include <cstring>
#include <thread>

#include "base/log.hpp"
#include "base/text.hpp"

namespace muster::transport {
namespace {

constexpr unsigned message_id = 0;

/// Copied out, so that the sender gets its shared memory back at once.
class PushedPayload final : public Payload {
 public:
  PushedPayload(const std::byte* data, std::size_t size) : bytes_(data, data + size) {}

  std::size_t size() const override { return bytes_.size(); }

  void fetch(std::byte* target, Transfer& transfer) override {
    std::memcpy(target, bytes_.data(), bytes_.size());
    transfer = Transfer::done;
  }

 private:
  std::vector<std::byte> bytes_;
};

/// Holds UCX's rendezvous descriptor.
class PulledPayload final : public Payload {
 public:
  PulledPayload(UcxTransfers& transfers, ucp_worker_h worker, void* descriptor, std::size_t size)
      : transfers_(transfers), worker_(worker), descriptor_(descriptor), size_(size) {}

  ~PulledPayload() override {
    const UcxLibrary::LogScope scope;
    if (descriptor_ != nullptr) ucx_.ucp_am_data_release(worker_, descriptor_);
  }

  std::size_t size() const override { return size_; }

  void fetch(std::byte* target, Transfer& transfer) override {
    transfers_.fetch(worker_, descriptor_, {target, size_}, transfer);
    descriptor_ = nullptr;
  }

 private:
  const UcxLibrary& ucx_ = UcxLibrary::get();
  UcxTransfers& transfers_;
  ucp_worker_h worker_;
  void* descriptor_;
  std::size_t size_;
};

ucp_context_h open_context(const Interface& interface, const Settings& settings) {
  const UcxLibrary& ucx = UcxLibrary::get();
  const UcxLibrary::LogScope scope;
  ucp_config_t* config = nullptr;
  ucx.check(ucx.ucp_config_read(nullptr, nullptr, &config), "read its UCX_ variables");
  const std::unique_ptr<ucp_config_t, void (*)(ucp_config_t*)> owner(config,
                                                                     ucx.ucp_config_release);
  const auto set = [&](const char* name, const char* value) {
    ucx.check(ucx.ucp_config_modify(config, name, value), "take a setting");
  };
  // What the environment says about paths is meant for MPI.
  set("TLS", settings.shared_memory ? "sm,tcp" : "tcp");
  set("NET_DEVICES", interface.name.c_str());
  // Without this, endpoints that report errors pass shared memory over for TCP.
  if (settings.shared_memory) set("MM_ERROR_HANDLING", "y");
  // Such endpoints send over TCP in segments, by default of 8 KiB. These hold a whole chunk.
  // UCX 1.17 began to want the transport's prefix on these names.
  for (const std::string name : {"TX_SEG_SIZE", "RX_SEG_SIZE"}) {
    if (!environment(("UCX_TCP_" + name).c_str()).empty()) continue;
    set((ucx.is_at_least(1, 17) ? "TCP_" + name : name).c_str(), "520k");
  }

  const ucp_params_t parameters{.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_AM};
  ucp_context_h context = nullptr;
  ucx.check(ucx.ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, &parameters, config, &context),
            "start");
  return context;
}

ucp_worker_h open_worker(ucp_context_h context) {
  const UcxLibrary& ucx = UcxLibrary::get();
  const UcxLibrary::LogScope scope;
  const ucp_worker_params_t parameters{.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                       .thread_mode = UCS_THREAD_MODE_SERIALIZED};
  ucp_worker_h worker = nullptr;
  ucx.check(ucx.ucp_worker_create(context, &parameters, &worker), "make a worker");
  return worker;
}

}  // namespace

UcxNetwork::UcxNetwork(const Interface& interface, const Settings& settings)
    : stall_timeout_(settings.stall_timeout),
      context_(open_context(interface, settings), ucx_.ucp_cleanup),
      transfers_(std::make_unique<UcxTransfers>(context_.get())),
      worker_(open_worker(context_.get()), ucx_.ucp_worker_destroy) {
  const ucp_am_handler_param_t handler{
      .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                    UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
      .id = message_id,
      .flags = UCP_AM_FLAG_WHOLE_MSG,
      .cb = on_active_message,
      .arg = this};
  ucx_.check(ucx_.ucp_worker_set_am_recv_handler(worker_.get(), &handler), "receive messages");
  log(Severity::info, concat("UCX ", ucx_.ucp_get_version_string(), " with TCP on ", interface.name,
                             settings.shared_memory ? " and shared memory" : " alone"));
}

UcxNetwork::~UcxNetwork() {
  const UcxLibrary::LogScope scope;
  is_receiving_ = false;
  arrivals_.clear();
  for (int peer = 0; peer < std::ssize(peers_); ++peer) disconnect(peer);
  const auto deadline = Clock::now() + std::chrono::seconds(2);
  for (; !closing_.empty() && Clock::now() < deadline; forget_closed_endpoints()) {
    if (ucx_.ucp_worker_progress(worker_.get()) == 0) std::this_thread::yield();
  }
  for (void* request : closing_) ucx_.ucp_request_free(request);
  worker_.reset();
  transfers_.reset();
  context_.reset();
}

std::vector<std::byte> UcxNetwork::address() const {
  ucp_address_t* address = nullptr;
  std::size_t size = 0;
  ucx_.check(ucx_.ucp_worker_get_address(worker_.get(), &address, &size), "tell its address");
  const auto release = [&](ucp_address_t* a) { ucx_.ucp_worker_release_address(worker_.get(), a); };
  const std::unique_ptr<ucp_address_t, decltype(release)> owner(address, release);
  const auto* bytes = reinterpret_cast<const std::byte*>(address);
  return {bytes, bytes + size};
}

void UcxNetwork::connect(std::vector<Contact> contacts) {
  const UcxLibrary::LogScope scope;
  peers_.resize(contacts.size());
  closing_.reserve(contacts.size());
  for (std::size_t rank = 0; rank < contacts.size(); ++rank) {
    Peer& peer = peers_[rank];
    peer.lifeline = std::move(contacts[rank].lifeline);
    if (peer.lifeline.descriptor() >= 0) peer.lifeline.keep_alive(stall_timeout_);
    const ucp_ep_params_t parameters{
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = reinterpret_cast<const ucp_address_t*>(contacts[rank].address.data()),
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {[](void* failed, ucp_ep_h, ucs_status_t status) {
                          static_cast<Peer*>(failed)->status = status;
                        },
                        &peer}};
    ucx_.check(ucx_.ucp_ep_create(worker_.get(), &parameters, &peer.endpoint),
               concat("reach rank ", rank).c_str());
  }
}

void UcxNetwork::send(int peer, std::span<const std::byte> header,
                      std::span<const std::byte> payload, Delivery delivery, Transfer& transfer) {
  if (ucp_ep_h endpoint = peers_[peer].endpoint) {
    transfers_->send(endpoint, message_id, header, payload, delivery, transfer);
  } else {
    transfer = Transfer::failed;
  }
}

ucs_status_t UcxNetwork::on_active_message(void* self, const void* header, std::size_t header_size,
                                           void* data, std::size_t size,
                                           const ucp_am_recv_param_t* parameters) noexcept {
  auto& network = *static_cast<UcxNetwork*>(self);
  if (!network.is_receiving_) return UCS_OK;
  try {
    const auto* first = static_cast<const std::byte*>(header);
    Arrival& arrival = network.arrivals_.emplace_back(Arrival{{first, first + header_size}});
    if ((parameters->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0) {
      arrival.payload =
          std::make_unique<PulledPayload>(*network.transfers_, network.worker_.get(), data, size);
      return UCS_INPROGRESS;
    }
    if (size > 0) {
      arrival.payload = std::make_unique<PushedPayload>(static_cast<std::byte*>(data), size);
    }
  } catch (const std::bad_alloc&) {
    network.is_out_of_memory_ = true;
  }
  return UCS_OK;
}

void UcxNetwork::poll(Receiver& receiver) {
  const UcxLibrary::LogScope scope;
  // One call of UCX's takes few messages, and what arrives together should reach the GPU together.
  constexpr int max_rounds = 16;
  for (int round = 0; round < max_rounds; ++round) {
    const std::size_t before = arrivals_.size();
    ucx_.ucp_worker_progress(worker_.get());
    if (arrivals_.size() == before) break;
  }
  transfers_->collect();
  if (std::exchange(is_out_of_memory_, false)) throw std::bad_alloc();
  for (; !arrivals_.empty(); arrivals_.pop_front()) {
    receiver.on_message(arrivals_.front().header, std::move(arrivals_.front().payload));
  }
}

void UcxNetwork::check(Receiver& receiver) {
  forget_closed_endpoints();
  std::vector<pollfd> lifelines;
  lifelines.reserve(peers_.size());
  for (const Peer& peer : peers_) lifelines.push_back({peer.lifeline.descriptor(), POLLIN, 0});
  ::poll(lifelines.data(), lifelines.size(), 0);
  for (int rank = 0; rank < std::ssize(peers_); ++rank) {
    if (peers_[rank].endpoint == nullptr) continue;
    if (lifelines[rank].revents != 0) {
      receiver.on_lost(rank, "the connection ended");
    } else if (peers_[rank].status != UCS_OK) {
      receiver.on_lost(rank, concat("UCX: ", ucx_.ucs_status_string(peers_[rank].status)));
    }
  }
}

void UcxNetwork::disconnect(int peer) {
  const UcxLibrary::LogScope scope;
  peers_[peer].lifeline = {};
  ucp_ep_h endpoint = std::exchange(peers_[peer].endpoint, nullptr);
  if (endpoint == nullptr) return;
  const ucp_request_param_t parameters{.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags = UCP_EP_CLOSE_FLAG_FORCE};
  void* request = ucx_.ucp_ep_close_nbx(endpoint, &parameters);
  if (UCS_PTR_IS_PTR(request)) closing_.push_back(request);
}

void UcxNetwork::forget_closed_endpoints() {
  std::erase_if(closing_, [&](void* request) {
    if (ucx_.ucp_request_check_status(request) == UCS_INPROGRESS) return false;
    ucx_.ucp_request_free(request);
    return true;
  });
}

}  // namespace muster::transport
