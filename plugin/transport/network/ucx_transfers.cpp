#include "network/ucx_transfers.hpp"

namespace muster::transport {
namespace {

/// Naming the memory type keeps UCX from asking CUDA about every buffer.
ucp_request_param_t parameters_for(Transfer& transfer) {
  return {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                          UCP_OP_ATTR_FIELD_MEMORY_TYPE,
          .user_data = &transfer,
          .memory_type = UCS_MEMORY_TYPE_HOST};
}

void on_finished(void* request, ucs_status_t status, void* transfer) {
  *static_cast<Transfer*>(transfer) = status == UCS_OK ? Transfer::done : Transfer::failed;
  UcxLibrary::get().ucp_request_free(request);
}

/// UCX calls nothing back for a request that has ended at once.
void track(ucs_status_ptr_t request, const ucp_request_param_t& parameters) {
  Transfer& transfer = *static_cast<Transfer*>(parameters.user_data);
  if (request == nullptr) transfer = Transfer::done;
  if (UCS_PTR_IS_ERR(request)) transfer = Transfer::failed;
}

}  // namespace

UcxTransfers::~UcxTransfers() {
  for (const Pull& pull : pulls_) ucx_.ucp_mem_unmap(context_, pull.memory);
}

ucp_request_param_t UcxTransfers::start_pull(std::span<const std::byte> bytes, Transfer& transfer) {
  const ucp_mem_map_params_t buffer{.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                  UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                  UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                    .address = const_cast<std::byte*>(bytes.data()),
                                    .length = bytes.size(),
                                    .memory_type = UCS_MEMORY_TYPE_HOST};
  ucp_mem_h memory = nullptr;
  ucx_.check(ucx_.ucp_mem_map(context_, &buffer, &memory), "register a buffer");
  ucp_request_param_t parameters =
      parameters_for(pulls_.emplace_back(Pull{transfer, memory}).state);
  parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
  parameters.memh = memory;
  return parameters;
}

void UcxTransfers::send(ucp_ep_h endpoint, unsigned message_id, std::span<const std::byte> header,
                        std::span<const std::byte> payload, Delivery delivery, Transfer& transfer) {
  const UcxLibrary::LogScope scope;
  const bool is_pull = delivery == Delivery::pull;
  ucp_request_param_t parameters =
      is_pull ? start_pull(payload, transfer) : parameters_for(transfer);
  parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
  parameters.flags = is_pull ? UCP_AM_SEND_FLAG_RNDV : UCP_AM_SEND_FLAG_EAGER;
  parameters.cb.send = on_finished;
  transfer = Transfer::busy;
  track(ucx_.ucp_am_send_nbx(endpoint, message_id, header.data(), header.size(), payload.data(),
                             payload.size(), &parameters),
        parameters);
}

void UcxTransfers::fetch(ucp_worker_h worker, void* descriptor, std::span<std::byte> target,
                         Transfer& transfer) {
  const UcxLibrary::LogScope scope;
  ucp_request_param_t parameters = start_pull(target, transfer);
  parameters.cb.recv_am = [](void* request, ucs_status_t status, std::size_t, void* user_data) {
    on_finished(request, status, user_data);
  };
  transfer = Transfer::busy;
  track(ucx_.ucp_am_recv_data_nbx(worker, descriptor, target.data(), target.size(), &parameters),
        parameters);
}

void UcxTransfers::collect() {
  pulls_.remove_if([&](const Pull& pull) {
    if (pull.state == Transfer::busy) return false;
    ucx_.ucp_mem_unmap(context_, pull.memory);
    pull.reported = pull.state;
    return true;
  });
}

}  // namespace muster::transport
