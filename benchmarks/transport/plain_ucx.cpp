#include "plain_ucx.hpp"

#include <mpi.h>
#include <ucp/api/ucp.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <numeric>
#include <optional>

#include "base/immovable.hpp"
#include "network/interface.hpp"

namespace muster::bench {
namespace {

void check(ucs_status_t status) {
  if (status != UCS_OK) fail(std::string("UCX: ") + ucs_status_string(status));
}

/// Between ranks 0 and 1. UCX keeps its defaults, so it picks its best protocol for the path.
class Connection : transport::Immovable {
 public:
  explicit Connection(int peer) {
    const auto settings = transport::Settings::from_environment();
    const auto interface = choose_interface(transport::list_interfaces(), settings);
    ucp_config_t* config = nullptr;
    check(ucp_config_read(nullptr, nullptr, &config));
    check(ucp_config_modify(config, "TLS", settings.shared_memory ? "sm,tcp" : "tcp"));
    check(ucp_config_modify(config, "NET_DEVICES", interface.name.c_str()));
    const ucp_params_t features{.field_mask = UCP_PARAM_FIELD_FEATURES,
                                .features = UCP_FEATURE_TAG};
    check(ucp_init(&features, config, &context_));
    ucp_config_release(config);
    const ucp_worker_params_t defaults{};
    check(ucp_worker_create(context_, &defaults, &worker_));

    ucp_address_t* address = nullptr;
    std::size_t size = 0;
    check(ucp_worker_get_address(worker_, &address, &size));
    std::vector<char> remote(64 << 10);
    MPI_Sendrecv(address, size, MPI_BYTE, peer, 0, remote.data(), remote.size(), MPI_BYTE, peer, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    ucp_worker_release_address(worker_, address);
    const ucp_ep_params_t target{.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                 .address = reinterpret_cast<ucp_address_t*>(remote.data())};
    check(ucp_ep_create(worker_, &target, &endpoint_));
  }

  ~Connection() {
    ucp_worker_destroy(worker_);
    ucp_cleanup(context_);
  }

  void send(const void* data, std::size_t size) {
    wait(ucp_tag_send_nbx(endpoint_, data, size, 0, &defaults_));
  }
  void receive(void* data, std::size_t size) {
    wait(ucp_tag_recv_nbx(worker_, data, size, 0, 0, &defaults_));
  }

 private:
  void wait(ucs_status_ptr_t request) {
    if (!UCS_PTR_IS_PTR(request)) return check(UCS_PTR_STATUS(request));
    while (ucp_request_check_status(request) == UCS_INPROGRESS) ucp_worker_progress(worker_);
    check(ucp_request_check_status(request));
    ucp_request_free(request);
  }

  ucp_context_h context_ = nullptr;
  ucp_worker_h worker_ = nullptr;
  ucp_ep_h endpoint_ = nullptr;
  const ucp_request_param_t defaults_{};
};

}  // namespace

std::vector<double> plain_ucx_bandwidth(const Job& job, std::size_t size, int count) {
  std::vector<std::uint32_t> sent(size / sizeof(std::uint32_t));
  std::iota(sent.begin(), sent.end(), 1);
  std::vector<std::uint32_t> received(sent.size());
  std::optional<Connection> connection;
  if (job.rank < 2) connection.emplace(1 - job.rank);

  std::vector<double> samples = job.repeat([&] {
    Job::rendezvous();
    const auto start = std::chrono::steady_clock::now();
    for (int message = 0; message < count; ++message) {
      if (job.rank == 0) connection->send(sent.data(), size);
      if (job.rank == 1) connection->receive(received.data(), size);
    }
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    return 1e-9 * size * count / Job::largest(elapsed.count());
  });
  if (job.rank == 1 && received != sent) fail("UCX delivered wrong data");
  return samples;
}

}  // namespace muster::bench
