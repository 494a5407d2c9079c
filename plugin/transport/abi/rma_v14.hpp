// Version 14 of NCCL's RMA plugin interface. NCCL installs no header for it, so the layouts are
// declared here; they answer to src/include/plugin/rma/rma_v14.h and net/net_v12.h in its source.
#pragma once

#include <nccl.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace muster::transport::v14 {

inline constexpr const char* symbol = "ncclRmaPlugin_v14";
inline constexpr std::size_t handle_size = 128;

inline constexpr int host_pointer = 1;
inline constexpr int cuda_pointer = 2;
inline constexpr int dmabuf_pointer = 4;

inline constexpr std::uint64_t signals_never_reset = 2;  // a flag of a region

inline constexpr std::uint32_t signal_increment = 1;
inline constexpr std::uint32_t signal_add = 2;

inline constexpr int gin_proxy_device = 2;

inline constexpr int log_warning = 2;
inline constexpr int log_info = 3;
inline constexpr unsigned long log_init_and_net = 0x11;
inline constexpr unsigned long log_everywhere = ~0UL;

using Logger = void (*)(int level, unsigned long subsystems, const char* file, int line,
                        const char* format, ...);

struct Properties {
  const char* name;
  const char* pci_path;
  std::uint64_t guid;
  int pointer_kinds;
  int registration_is_global;
  int force_flush;
  int megabits_per_second;
  int port;
  float latency;
  int max_communicators;
  int max_receives;
  int device_type;
  int device_version;
  int physical_device_count;
  std::array<int, 8> physical_devices;
  std::size_t max_point_to_point_bytes;
  std::size_t max_collective_bytes;
  int max_multi_request_size;
  std::int16_t rail;
  std::int16_t plane;
};

struct Config {
  int contexts;
  int traffic_class;
  int rank_stride;
};

struct Plugin {
  const char* name;
  ncclResult_t (*init)(void** instance, std::uint64_t communicator_id, Logger logger);
  ncclResult_t (*devices)(int* count);
  ncclResult_t (*get_properties)(int device, Properties* properties);
  ncclResult_t (*listen)(void* instance, int device, void* handle, void** listener);
  ncclResult_t (*connect)(void* instance, void** handles, int ranks, int rank, void* listener,
                          void** communicator);
  ncclResult_t (*create_context)(void* communicator, Config* config, void** context);
  ncclResult_t (*register_region)(void* communicator, void* data, std::size_t size, int kind,
                                  std::uint64_t flags, void** region);
  ncclResult_t (*register_dmabuf)(void* communicator, void* data, std::size_t size, int kind,
                                  std::uint64_t offset, int descriptor, std::uint64_t flags,
                                  void** region);
  ncclResult_t (*deregister_region)(void* communicator, void* region);
  ncclResult_t (*destroy_context)(void* context);
  ncclResult_t (*close_communicator)(void* communicator);
  ncclResult_t (*close_listener)(void* listener);
  ncclResult_t (*put)(void* context, int index, std::uint64_t source_offset, void* source,
                      std::size_t size, std::uint64_t target_offset, void* target,
                      std::uint32_t peer, void** request);
  ncclResult_t (*put_signal)(void* context, int index, std::uint64_t source_offset, void* source,
                             std::size_t size, std::uint64_t target_offset, void* target,
                             std::uint32_t peer, std::uint64_t signal_offset, void* signal,
                             std::uint64_t value, std::uint32_t operation, bool is_strong,
                             void** request);
  ncclResult_t (*get)(void* context, int index, std::uint64_t source_offset, void* source,
                      std::size_t size, std::uint64_t target_offset, void* target,
                      std::uint32_t peer, void** request);
  ncclResult_t (*flush)(void* context, int index, void* region, std::uint32_t peer, void** request);
  ncclResult_t (*test)(void* communicator, void* request, int* done);
  ncclResult_t (*progress)(void* context);
  ncclResult_t (*query_last_error)(void* context, bool* has_error);
  ncclResult_t (*finalize)(void* instance);
};

}  // namespace muster::transport::v14
