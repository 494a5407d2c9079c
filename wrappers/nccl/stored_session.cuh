// A Muster session that rests between calls in the storage of one of NCCL's.
#pragma once

#include <new>

#include "coops.cuh"
#include "muster/detail/session.hpp"

// A lambda that stayed a function would put the session on the stack.
#define MUSTER_INLINED __attribute__((always_inline))

namespace muster::compat {

/// Like NCCL's session, it acts with the coop that opened it, whichever a later call names, and
/// takes arrive and wait in any sequence.
template <class Description>
class StoredSession {
 public:
  template <class Storage>
  MUSTER_DEVICE static void open(Storage* storage, const ncclCoopAny& coop,
                                 const Description& barrier) {
    static_assert(sizeof(StoredSession) <= sizeof(Storage) &&
                  alignof(StoredSession) <= alignof(Storage));
    ::new (storage) StoredSession(coop, barrier);
  }

  MUSTER_DEVICE static StoredSession& in(void* storage) {
    return *static_cast<StoredSession*>(storage);
  }

  /// A second arrive in a round tells the peers nothing new.
  MUSTER_DEVICE void arrive(Order order) {
    resume(Fence::none, [&](auto& session, AnyCoop coop) MUSTER_INLINED {
      if (!MUSTER_UNLIKELY(session.in_round())) return session.arrive(order, Fence::none);
      coop.sync();
      return Status{};
    });
  }

  MUSTER_DEVICE void wait(Order order) {
    resume(Fence::none, [&](auto& session, AnyCoop /*coop*/) MUSTER_INLINED {
      // If the arrive is refused, so is the wait.
      if (MUSTER_UNLIKELY(!session.in_round())) session.arrive(order, Fence::none);
      return session.wait(order, Timeout{});
    });
  }

  /// For the barrier that has an arrive of its own, and so may be in a round.
  MUSTER_DEVICE void sync_or_wait(Order order) {
    resume(Fence::none, [&](auto& session, AnyCoop /*coop*/) MUSTER_INLINED {
      if (MUSTER_UNLIKELY(session.in_round())) return session.wait(order, Timeout{});
      return session.sync(order, Fence::none, Timeout{});
    });
  }

  MUSTER_DEVICE void sync(Order order, Fence fence) {
    resume(fence, [&](auto& session, AnyCoop /*coop*/)
                      MUSTER_INLINED { return session.sync(order, fence, Timeout{}); });
  }

  /// There is nothing to save, but callers may count on the sync in NCCL's destructor.
  MUSTER_DEVICE void close() const { synchronise(coop_); }

 private:
  MUSTER_DEVICE StoredSession(const ncclCoopAny& coop, const Description& barrier)
      : coop_(coop), barrier_(barrier) {
    // Opening syncs the coop, which NCCL's Init does not, so it is left out where it can be.
    if constexpr (Description::has_epoch) {
      act(coop_, [&](AnyCoop actors) MUSTER_INLINED {
        state_ = detail::Session(actors, barrier_.protocol(Fence::none)).state();
      });
    }
  }

  template <class Call>
  MUSTER_DEVICE void resume(Fence fence, Call call) {
    act(coop_, [&](AnyCoop actors) MUSTER_INLINED {
      detail::Session session(actors, barrier_.protocol(fence), state_);
      const Status status = call(session, actors);
      state_ = session.state();
      if (MUSTER_UNLIKELY(!status)) {
        // The caller gets no result, and would go on as if the ranks had met. Only the host's
        // abort permits that.
        if (status.code() != StatusCode::aborted ||
            !detail::is_aborted<detail::Gpu>(barrier_.monitor())) {
          __builtin_trap();
        }
        actors.sync();
      }
    });
  }

  ncclCoopAny coop_;
  Description barrier_;
  detail::SessionState state_;
};

}  // namespace muster::compat
