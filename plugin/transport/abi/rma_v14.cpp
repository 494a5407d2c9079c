// The plugin as NCCL sees it: turns C calls into the core's, and exceptions into results.
#include "abi/rma_v14.hpp"

#include <cstring>
#include <limits>

#include "base/log.hpp"
#include "core/communicator.hpp"
#include "memory/cuda_engine.hpp"
#include "memory/cuda_relocation.hpp"
#include "network/ucx_network.hpp"

namespace muster::transport::v14 {
namespace {

struct Listener {
  Settings settings = Settings::from_environment();
  Interface interface = choose_interface(list_interfaces(), settings);
  Rendezvous rendezvous{interface.address};
};

std::atomic<Logger> nccl_logger = nullptr;

void log_to_nccl(Severity severity, const char* file, int line, const char* text) {
  const bool is_warning = severity == Severity::warning;
  nccl_logger.load()(is_warning ? log_warning : log_info,
                     is_warning ? log_everywhere : log_init_and_net, file, line, "RMA/Muster: %s",
                     text);
}

template <class Work>
ncclResult_t guarded(Work work) noexcept try {
  try {
    work();
    return ncclSuccess;
  } catch (const Error& error) {
    log(Severity::warning, error.what());
    if (error.fault() == Fault::caller) return ncclInvalidUsage;
    return error.fault() == Fault::peer ? ncclRemoteError : ncclSystemError;
  } catch (const std::exception& error) {
    log(Severity::warning, error.what());
    return ncclSystemError;
  }
} catch (...) {
  return ncclSystemError;
}

// A region's handle is its number. Handles come back from GPU memory, and a stale or wild one is
// then an error to report, where a pointer would be a crash.
void* handle_of(RegionId region) { return reinterpret_cast<void*>(std::uintptr_t{region}); }

RegionId region_of(void* handle) {
  const auto number = reinterpret_cast<std::uintptr_t>(handle);
  return number <= std::numeric_limits<RegionId>::max() ? static_cast<RegionId>(number) : 0;
}

Communicator& communicator_of(void* handle) { return *static_cast<Communicator*>(handle); }
Context& context_of(void* handle) { return *static_cast<Context*>(handle); }

// The plugin keeps nothing for an instance: NCCL 2.30.7 hands `connect` another plugin's.
ncclResult_t init(void** instance, std::uint64_t, Logger logger) {
  if (logger != nullptr) {
    nccl_logger = logger;
    set_log_sink(log_to_nccl);
  }
  *instance = &nccl_logger;
  return ncclSuccess;
}

ncclResult_t finalize(void*) { return ncclSuccess; }

ncclResult_t devices(int* count) {
  *count = 1;
  return ncclSuccess;
}

void check_device(int device) {
  if (device != 0) throw Error(Fault::caller, "there is no network device ", device, ", only 0");
}

ncclResult_t get_properties(int device, Properties* properties) {
  constexpr std::size_t largest_transfer = std::size_t{1} << 40;
  return guarded([&] {
    check_device(device);
    // NCCL registers a window of several allocations only with a plugin that takes DMA-BUFs.
    *properties = {.name = "muster",
                   .pointer_kinds = host_pointer | cuda_pointer | dmabuf_pointer,
                   .megabits_per_second = 10'000,
                   .max_communicators = 1 << 16,
                   .max_receives = 8,  // NCCL queues 32 times as many requests for each peer
                   .device_type = gin_proxy_device,
                   .physical_device_count = 1,
                   .max_point_to_point_bytes = largest_transfer,
                   .max_collective_bytes = largest_transfer,
                   .max_multi_request_size = 1,
                   .rail = -1,
                   .plane = -1};
  });
}

ncclResult_t listen(void*, int device, void* handle, void** listener) {
  static_assert(sizeof(Handle) <= handle_size);
  return guarded([&] {
    check_device(device);
    auto made = std::make_unique<Listener>();
    std::memset(handle, 0, handle_size);
    std::memcpy(handle, &made->rendezvous.handle(), sizeof(Handle));
    *listener = made.release();
  });
}

ncclResult_t close_listener(void* listener) {
  delete static_cast<Listener*>(listener);
  return ncclSuccess;
}

ncclResult_t connect(void*, void** raw_handles, int ranks, int rank, void* raw_listener,
                     void** communicator) {
  return guarded([&] {
    const auto& [settings, interface, rendezvous] = *static_cast<Listener*>(raw_listener);
    std::vector<Handle> handles(std::max(ranks, 0));
    std::vector<Key> keys;
    for (int peer = 0; peer < ranks; ++peer) {
      std::memcpy(&handles[peer], raw_handles[peer], sizeof(Handle));
      keys.push_back(handles[peer].key);
    }
    auto network = std::make_unique<UcxNetwork>(interface, settings);
    network->connect(rendezvous.meet(handles, rank, network->address(), settings.setup_timeout));
    *communicator = new Communicator(std::move(network), keys, rank, settings,
                                     {cuda_device_of, open_cuda_engine, relocate_to_host});
  });
}

ncclResult_t close_communicator(void* communicator) {
  delete static_cast<Communicator*>(communicator);
  return ncclSuccess;
}

// Every rank is connected to every other, which serves any rank stride.
ncclResult_t create_context(void* communicator, Config* config, void** context) {
  return guarded(
      [&] { *context = &communicator_of(communicator).create_context(config->contexts); });
}

ncclResult_t destroy_context(void* context) {
  if (context == nullptr) return ncclSuccess;  // as after a failed set-up
  return guarded([&] { context_of(context).communicator->destroy_context(context_of(context)); });
}

ncclResult_t register_region(void* communicator, void* data, std::size_t size, int kind,
                             std::uint64_t flags, void** region) {
  return guarded([&] {
    *region =
        handle_of(communicator_of(communicator)
                      .register_region({static_cast<std::byte*>(data), size, kind != host_pointer,
                                        (flags & signals_never_reset) != 0}));
  });
}

ncclResult_t register_dmabuf(void* communicator, void* data, std::size_t size, int kind,
                             std::uint64_t, int, std::uint64_t flags, void** region) {
  return register_region(communicator, data, size, kind, flags, region);
}

ncclResult_t deregister_region(void* communicator, void* region) {
  if (region == nullptr) return ncclSuccess;  // as after a failed set-up
  return guarded([&] { communicator_of(communicator).deregister_region(region_of(region)); });
}

/// Runs `action` on the context's communicator, and hands NCCL the request that it returns.
template <class Action>
ncclResult_t post(void* context, void** request, Action action) {
  return guarded(
      [&] { *request = &action(*context_of(context).communicator, context_of(context)); });
}

ncclResult_t put(void* context, int index, std::uint64_t source_offset, void* source,
                 std::size_t size, std::uint64_t target_offset, void* target, std::uint32_t peer,
                 void** request) {
  const Put put{{region_of(source), source_offset}, {region_of(target), target_offset}, size};
  return post(context, request, [&](Communicator& communicator, Context& group) -> Request& {
    return communicator.put(group, index, peer, put);
  });
}

// Every signal is strong.
ncclResult_t put_signal(void* context, int index, std::uint64_t source_offset, void* source,
                        std::size_t size, std::uint64_t target_offset, void* target,
                        std::uint32_t peer, std::uint64_t signal_offset, void* signal,
                        std::uint64_t value, std::uint32_t operation, bool, void** request) {
  const Put put{{region_of(source), source_offset},
                {region_of(target), target_offset},
                size,
                {{{region_of(signal), signal_offset}, operation == signal_add ? value : 1}}};
  return post(context, request, [&](Communicator& communicator, Context& group) -> Request& {
    if (operation != signal_increment && operation != signal_add) {
      return communicator.refuse(group, peer, concat("there is no signal operation ", operation));
    }
    return communicator.put(group, index, peer, put);
  });
}

ncclResult_t get(void* context, int index, std::uint64_t source_offset, void* source,
                 std::size_t size, std::uint64_t target_offset, void* target, std::uint32_t peer,
                 void** request) {
  const Get get{{region_of(source), source_offset}, {region_of(target), target_offset}, size};
  return post(context, request, [&](Communicator& communicator, Context& group) -> Request& {
    return communicator.get(group, index, peer, get);
  });
}

ncclResult_t flush(void* context, int index, void*, std::uint32_t peer, void** request) {
  return get(context, index, 0, nullptr, 0, 0, nullptr, peer, request);
}

ncclResult_t test(void* communicator, void* request, int* done) {
  return guarded([&] {
    *done =
        request == nullptr || communicator_of(communicator).test(*static_cast<Request*>(request));
  });
}

ncclResult_t progress(void* context) {
  return guarded([&] { context_of(context).communicator->progress(); });
}

ncclResult_t query_last_error(void* context, bool* has_error) {
  *has_error = context_of(context).communicator->has_error();
  return ncclSuccess;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const Plugin ncclRmaPlugin_v14{
    .name = "muster",
    .init = init,
    .devices = devices,
    .get_properties = get_properties,
    .listen = listen,
    .connect = connect,
    .create_context = create_context,
    .register_region = register_region,
    .register_dmabuf = register_dmabuf,
    .deregister_region = deregister_region,
    .destroy_context = destroy_context,
    .close_communicator = close_communicator,
    .close_listener = close_listener,
    .put = put,
    .put_signal = put_signal,
    .get = get,
    .flush = flush,
    .test = test,
    .progress = progress,
    .query_last_error = query_last_error,
    .finalize = finalize};

}  // namespace muster::transport::v14
