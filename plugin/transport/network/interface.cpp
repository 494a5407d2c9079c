#include "network/interface.hpp"

#include <ifaddrs.h>
#include <net/if.h>

#include <cstring>
#include <memory>
#include <set>

#include "base/text.hpp"

namespace muster::transport {
namespace {

/// A filter is a list of prefixes. A leading '^' excludes them, and a '=' makes them whole names.
bool passes(const std::string& name, std::string filter) {
  const auto strip = [&](char mark) {
    const bool present = filter.starts_with(mark);
    if (present) filter = trimmed(filter.substr(1));
    return present;
  };
  const bool exclude = strip('^');
  const bool exact = strip('=');
  std::istringstream list(filter);
  for (std::string entry; std::getline(list, entry, ',');) {
    entry = trimmed(entry.substr(0, entry.find(':')));  // NCCL allows a port here
    if (!entry.empty() && (exact ? name == entry : name.starts_with(entry))) return !exclude;
  }
  return exclude;
}

}  // namespace

std::vector<Interface> list_interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) {
    throw Error(Fault::system, "cannot list the network interfaces: ", errno_text());
  }
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<Interface> interfaces;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || (entry->ifa_flags & IFF_RUNNING) == 0) continue;
    const int family = entry->ifa_addr->sa_family;
    if (family != AF_INET && family != AF_INET6) continue;
    SocketAddress address;
    std::memcpy(&address.v6, entry->ifa_addr,
                family == AF_INET ? sizeof address.v4 : sizeof address.v6);
    // UCX cannot use a link-local address.
    if (family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address.v6.sin6_addr)) continue;
    interfaces.push_back({entry->ifa_name, address});
  }
  return interfaces;
}

Interface choose_interface(std::span<const Interface> interfaces, const Settings& settings) {
  std::vector<std::string> filters{settings.interfaces};
  if (settings.interfaces.empty()) filters = {"ib", "^docker,lo,virbr", "docker", "lo", "virbr"};
  for (const std::string& filter : filters) {
    for (const int family : {AF_INET, AF_INET6}) {
      if (settings.address_family != AF_UNSPEC && settings.address_family != family) continue;
      for (const Interface& interface : interfaces) {
        if (interface.address.any.sa_family == family && passes(interface.name, filter)) {
          return interface;
        }
      }
    }
  }
  std::set<std::string> names;
  for (const Interface& interface : interfaces) names.insert(interface.name);
  std::string known;
  for (const std::string& name : names) known.append(" ").append(name);
  throw Error(Fault::caller, "no network interface fits NCCL_SOCKET_IFNAME ('", settings.interfaces,
              "') and NCCL_SOCKET_FAMILY; these are up:", known.empty() ? " none" : known);
}

}  // namespace muster::transport
