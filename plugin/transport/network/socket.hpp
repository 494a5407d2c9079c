// TCP sockets that never block, and that no child process inherits.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "base/time.hpp"

namespace muster::transport {

union SocketAddress {
  socklen_t size() const { return any.sa_family == AF_INET6 ? sizeof v6 : sizeof v4; }
  std::string text() const;

  sockaddr_in6 v6{};
  sockaddr_in v4;
  sockaddr any;
};

class Socket {
 public:
  /// Listens on a free port, and writes that port into `address`.
  static Socket listen(SocketAddress& address);
  /// A refusal may show only in the first `send`.
  static Socket connect(const SocketAddress& address);

  Socket() = default;
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Socket& operator=(Socket other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~Socket();

  std::optional<Socket> accept() const;

  /// These return how many bytes moved, which may be none, and throw once the connection is gone.
  std::size_t send(std::span<const std::byte> bytes) const;
  std::size_t receive(std::span<std::byte> bytes) const;

  /// Has the kernel end the connection when the other host has been silent for about this long.
  void keep_alive(Duration timeout) const;

  /// Negative for a socket that is not open.
  int descriptor() const { return descriptor_; }

 private:
  explicit Socket(int descriptor);
  static Socket open(int family);

  int descriptor_ = -1;
};

}  // namespace muster::transport
