#include "network/rendezvous.hpp"

#include <poll.h>

#include <algorithm>
#include <cstring>
#include <list>

#include "base/log.hpp"

namespace muster::transport {
namespace {

constexpr std::size_t max_address_size = 64 << 10;
constexpr std::size_t max_strangers = 64;

/// Each end of a connection sends one, followed by its address. The higher rank calls and greets
/// first, so a stranger is told nothing.
struct Greeting {
  Key key;  ///< the receiver's
  std::uint32_t rank;
  std::uint32_t address_size;
};

struct Conversation {
  Socket socket;
  std::optional<int> peer;  ///< unknown until a caller has greeted
  std::vector<std::byte> unsent;
  std::vector<std::byte> heard = std::vector<std::byte>(sizeof(Greeting));
  std::size_t heard_size = 0;

  bool is_listening() const { return heard_size < heard.size(); }
};

class Meeting {
 public:
  Meeting(const Socket& listener, std::span<const Handle> handles, int rank,
          std::span<const std::byte> address)
      : listener_(listener),
        handles_(handles),
        rank_(rank),
        address_(address),
        contacts_(handles.size()) {
    contacts_[rank].address.assign(address.begin(), address.end());
  }

  std::vector<Contact> run(Duration timeout) {
    const auto deadline = Clock::now() + timeout;
    for (int peer = 0; peer < rank_; ++peer) call(peer);
    while (const std::optional<int> absent = first_absent()) {
      if (Clock::now() > deadline) {
        throw Error(Fault::peer, describe(*absent), " did not connect within ", to_text(timeout),
                    "; check that it is running and that NCCL_SOCKET_IFNAME names an interface "
                    "that reaches it, or raise MUSTER_TRANSPORT_SETUP_TIMEOUT");
      }
      wait();
      answer();
      conversations_.remove_if([&](Conversation& talk) { return advance(talk); });
    }
    return std::move(contacts_);
  }

 private:
  std::optional<int> first_absent() const {
    const auto absent =
        std::ranges::find_if(contacts_, [](const Contact& c) { return c.address.empty(); });
    if (absent == contacts_.end()) return std::nullopt;
    return absent - contacts_.begin();
  }

  std::string describe(int peer) const {
    return concat("rank ", peer, " (", handles_[peer].address.text(), ")");
  }

  Error unreachable(int peer, const Error& cause) const {
    return Error(cause.fault(), "cannot connect with ", describe(peer), ": ", cause.what(),
                 "; check its log, the firewall and NCCL_SOCKET_IFNAME");
  }

  std::vector<std::byte> greeting_for(int peer) const {
    const Greeting greeting{handles_[peer].key, static_cast<std::uint32_t>(rank_),
                            static_cast<std::uint32_t>(address_.size())};
    std::vector<std::byte> bytes(sizeof greeting + address_.size());
    std::memcpy(bytes.data(), &greeting, sizeof greeting);
    std::ranges::copy(address_, bytes.begin() + sizeof greeting);
    return bytes;
  }

  void call(int peer) try {
    conversations_.push_back({Socket::connect(handles_[peer].address), peer, greeting_for(peer)});
  } catch (const Error& error) {
    throw unreachable(peer, error);
  }

  void wait() const {
    std::vector<pollfd> events{{listener_.descriptor(), POLLIN, 0}};
    for (const Conversation& talk : conversations_) {
      const short wanted = talk.unsent.empty() ? POLLIN : POLLOUT;
      events.push_back({talk.socket.descriptor(), wanted, 0});
    }
    constexpr int milliseconds = 50;
    poll(events.data(), events.size(), milliseconds);
  }

  /// Takes a bounded number of calls. Silent callers cannot use up the descriptors: the oldest go.
  void answer() {
    const auto is_stranger = [](const Conversation& talk) { return !talk.peer; };
    for (std::size_t calls = 0; calls < max_strangers; ++calls) {
      std::optional<Socket> socket = listener_.accept();
      if (!socket) return;
      const std::size_t strangers = std::ranges::count_if(conversations_, is_stranger);
      if (strangers >= max_strangers + handles_.size()) {
        conversations_.erase(std::ranges::find_if(conversations_, is_stranger));
      }
      conversations_.push_back({std::move(*socket)});
    }
  }

  /// Returns whether the conversation is over.
  bool advance(Conversation& talk) try {
    while (talk.is_listening()) {
      const std::size_t count = talk.socket.receive(std::span(talk.heard).subspan(talk.heard_size));
      if (count == 0) break;
      talk.heard_size += count;
      if (talk.heard_size == sizeof(Greeting)) admit(talk);
    }
    if (!talk.unsent.empty()) {
      talk.unsent.erase(talk.unsent.begin(), talk.unsent.begin() + talk.socket.send(talk.unsent));
    }
    if (talk.is_listening() || !talk.unsent.empty()) return false;
    talk.heard.erase(talk.heard.begin(), talk.heard.begin() + sizeof(Greeting));
    contacts_[*talk.peer] = {std::move(talk.heard), std::move(talk.socket)};
    return true;
  } catch (const Error& error) {
    if (talk.peer) throw unreachable(*talk.peer, error);
    log(Severity::info, concat("dropped a stray connection: ", error.what()));
    return true;
  }

  void admit(Conversation& talk) const {
    Greeting greeting;
    std::memcpy(&greeting, talk.heard.data(), sizeof greeting);
    if (greeting.key != handles_[rank_].key) throw Error(Fault::peer, "it does not have the key");
    const int peer = static_cast<int>(greeting.rank);
    const bool is_expected =
        talk.peer ? peer == *talk.peer
                  : peer > rank_ && peer < std::ssize(handles_) && contacts_[peer].address.empty();
    if (!is_expected || greeting.address_size == 0 || greeting.address_size > max_address_size) {
      throw Error(Fault::peer, "its greeting is malformed");
    }
    if (!talk.peer) talk.unsent = greeting_for(peer);
    talk.peer = peer;
    talk.heard.resize(sizeof greeting + greeting.address_size);
  }

  const Socket& listener_;
  std::span<const Handle> handles_;
  int rank_;
  std::span<const std::byte> address_;
  std::vector<Contact> contacts_;
  std::list<Conversation> conversations_;
};

}  // namespace

Rendezvous::Rendezvous(const SocketAddress& address)
    : handle_{.key = Key::random(), .address = address},
      listener_(Socket::listen(handle_.address)) {}

std::vector<Contact> Rendezvous::meet(std::span<const Handle> handles, int rank,
                                      std::span<const std::byte> address, Duration timeout) const {
  for (std::size_t peer = 0; peer < handles.size(); ++peer) {
    if (handles[peer].protocol != Handle::this_protocol) {
      throw Error(Fault::caller, "rank ", peer,
                  " runs another RMA plugin or another version of this one; give every rank the "
                  "same libnccl-rma-muster.so");
    }
  }
  if (rank < 0 || rank >= std::ssize(handles) || handles[rank].key != handle_.key) {
    throw Error(Fault::caller, "the handle of rank ", rank, " of ", handles.size(),
                " is not the one that this rank listens with");
  }
  return Meeting(listener_, handles, rank, address).run(timeout);
}

}  // namespace muster::transport
