// A C ABI call as a call on a session that lives only for that call.
#pragma once

#include "abi.cuh"

namespace muster::abi {

/// Makes open work out what later calls need, so that the optimiser has earlier values to merge
/// theirs into. Not every compiler would move them out of a loop by itself.
MUSTER_DEVICE void bind_now(muster_coop_t coop, const detail::LsaView& view) {
  detail::GpuLsaProtocol protocol(view);
  protocol.bind(AnyCoop::from_bits(coop));
  protocol.visit_bound([](std::uint64_t value) { detail::keep_alive(value); });
}

template <class Protocol>
MUSTER_DEVICE muster_session_t open(muster_coop_t coop, const Protocol& protocol) {
  const detail::Session session(AnyCoop::from_bits(coop), protocol);
  return SessionWord{session.state(), session.valid() ? StatusCode::ok : StatusCode::bad_argument}
      .pack();
}

template <class Protocol, class Call>
MUSTER_DEVICE muster_session_t resume(muster_coop_t coop, const Protocol& protocol,
                                      muster_session_t word, Call call) {
  detail::Session session(AnyCoop::from_bits(coop), protocol, SessionWord::unpack(word).state);
  const Status status = call(session);
  return SessionWord{session.state(), status}.pack();
}

template <class Protocol>
MUSTER_DEVICE muster_session_t arrive(muster_coop_t coop, const Protocol& protocol,
                                      muster_session_t word, std::uint32_t order,
                                      std::uint32_t fence) {
  return resume(coop, protocol, word,
                [&](auto& session) { return session.arrive(Order{order}, Fence{fence}); });
}

template <class Protocol>
MUSTER_DEVICE muster_session_t wait(muster_coop_t coop, const Protocol& protocol,
                                    muster_session_t word, std::uint32_t order,
                                    std::uint64_t timeout_ns) {
  return resume(coop, protocol, word, [&](auto& session) {
    return session.wait(Order{order}, Timeout::nanoseconds(timeout_ns));
  });
}

template <class Protocol>
MUSTER_DEVICE muster_session_t sync(muster_coop_t coop, const Protocol& protocol,
                                    muster_session_t word, std::uint32_t order, std::uint32_t fence,
                                    std::uint64_t timeout_ns) {
  return resume(coop, protocol, word, [&](auto& session) {
    return session.sync(Order{order}, Fence{fence}, Timeout::nanoseconds(timeout_ns));
  });
}

}  // namespace muster::abi
