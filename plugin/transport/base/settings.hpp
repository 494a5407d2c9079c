// Everything that the environment can change. docs/transport.md has the same list.
#pragma once

#include <string>

#include "base/time.hpp"

namespace muster::transport {

struct Settings {
  /// MUSTER_TRANSPORT_SETUP_TIMEOUT: how long connecting or registering waits for the other ranks.
  Duration setup_timeout = std::chrono::minutes(2);

  /// MUSTER_TRANSPORT_STALL_TIMEOUT: how long a peer may leave messages unanswered.
  Duration stall_timeout = std::chrono::minutes(1);

  /// MUSTER_TRANSPORT_SHARED_MEMORY: whether ranks on one host use it. If not, they use TCP.
  bool shared_memory = true;

  /// MUSTER_TRANSPORT_HOST_SIGNALS: whether NCCL's signal arrays are moved to host memory.
  bool host_signals = true;

  /// NCCL_SOCKET_IFNAME: the network interfaces to choose from, in NCCL's syntax.
  std::string interfaces;

  /// NCCL_SOCKET_FAMILY: AF_INET, AF_INET6, or AF_UNSPEC (0) for either.
  int address_family = 0;

  /// Throws if a variable holds something that makes no sense.
  static Settings from_environment();
};

}  // namespace muster::transport
