#include "network/socket.hpp"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <set>

namespace muster::transport {
namespace {

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;

/// A forked child, such as a data loader, would keep the connections of a killed parent open, and
/// so hide its death. In the child, each descriptor therefore turns into /dev/null.
class OpenSockets {
 public:
  static OpenSockets& get() {
    static auto& sockets = *new OpenSockets;  // outlives threads that run during exit
    return sockets;
  }

  void add(int descriptor) {
    const std::lock_guard lock(mutex_);
    descriptors_.insert(descriptor);
  }

  void close(int descriptor) {
    const std::lock_guard lock(mutex_);
    descriptors_.erase(descriptor);
    ::close(descriptor);
  }

 private:
  OpenSockets() {
    pthread_atfork([] { get().mutex_.lock(); }, [] { get().mutex_.unlock(); },
                   [] { get().leave_to_parent(); });
  }

  void leave_to_parent() {
    if (const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC); nothing >= 0) {
      for (const int descriptor : descriptors_) dup3(nothing, descriptor, O_CLOEXEC);
      ::close(nothing);
    }
    mutex_.unlock();
  }

  std::mutex mutex_;
  std::set<int> descriptors_;
};

std::size_t bytes_moved(ssize_t result) {
  if (result >= 0) return result;
  if (errno == EAGAIN || errno == EINTR) return 0;
  throw Error(Fault::peer, errno_text());
}

}  // namespace

std::string SocketAddress::text() const {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getnameinfo(&any, size(), host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  return concat(host.data(), " port ", port.data());
}

Socket Socket::open(int family) {
  const int descriptor = socket(family, SOCK_STREAM | socket_flags, 0);
  if (descriptor < 0) {
    throw Error(Fault::system, "cannot open a socket: ", errno_text(), "; check 'ulimit -n'");
  }
  return Socket(descriptor);
}

Socket Socket::listen(SocketAddress& address) {
  Socket socket = open(address.any.sa_family);
  socklen_t size = address.size();
  if (bind(socket.descriptor_, &address.any, size) != 0 ||
      ::listen(socket.descriptor_, SOMAXCONN) != 0 ||
      getsockname(socket.descriptor_, &address.any, &size) != 0) {
    const std::string why = errno_text();
    throw Error(Fault::system, "cannot listen on ", address.text(), ": ", why,
                "; choose another interface with NCCL_SOCKET_IFNAME");
  }
  return socket;
}

Socket Socket::connect(const SocketAddress& address) {
  Socket socket = open(address.any.sa_family);
  if (::connect(socket.descriptor_, &address.any, address.size()) != 0 && errno != EINPROGRESS) {
    throw Error(Fault::peer, errno_text());
  }
  return socket;
}

Socket::Socket(int descriptor) : descriptor_(descriptor) { OpenSockets::get().add(descriptor); }

Socket::~Socket() {
  if (descriptor_ >= 0) OpenSockets::get().close(descriptor_);
}

std::optional<Socket> Socket::accept() const {
  const int descriptor = accept4(descriptor_, nullptr, nullptr, socket_flags);
  if (descriptor >= 0) return Socket(descriptor);
  if (errno == EMFILE || errno == ENFILE) {
    throw Error(Fault::system, "cannot accept a connection: ", errno_text(), "; check 'ulimit -n'");
  }
  return std::nullopt;
}

std::size_t Socket::send(std::span<const std::byte> bytes) const {
  return bytes_moved(::send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL));
}

std::size_t Socket::receive(std::span<std::byte> bytes) const {
  const ssize_t result = recv(descriptor_, bytes.data(), bytes.size(), 0);
  if (result == 0) throw Error(Fault::peer, "it hung up");
  return bytes_moved(result);
}

void Socket::keep_alive(Duration timeout) const {
  if (timeout >= never) return;
  constexpr int probes = 5;
  constexpr long longest_interval = 32767;
  const long interval = std::clamp<long>(timeout / std::chrono::seconds(probes + 1), 1,  //
                                         longest_interval);
  const auto set = [&](int level, int option, int value) {
    setsockopt(descriptor_, level, option, &value, sizeof value);
  };
  set(IPPROTO_TCP, TCP_KEEPIDLE, interval);
  set(IPPROTO_TCP, TCP_KEEPINTVL, interval);
  set(IPPROTO_TCP, TCP_KEEPCNT, probes);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
}

}  // namespace muster::transport
