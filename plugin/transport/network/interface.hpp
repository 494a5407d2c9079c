// Picks a network interface by NCCL's rules.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/settings.hpp"
#include "network/socket.hpp"

namespace muster::transport {

struct Interface {
  std::string name;
  SocketAddress address;
};

/// Those of this host that are up, once for each address.
std::vector<Interface> list_interfaces();

/// Throws if the settings leave none.
Interface choose_interface(std::span<const Interface> interfaces, const Settings& settings);

}  // namespace muster::transport
