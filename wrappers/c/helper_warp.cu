// The C ABI's helper warp.
#include "abi.cuh"

using namespace muster;

namespace {

static_assert(static_cast<int>(Cue::mbarrier) == MUSTER_CUE_MBARRIER);

/// A byte for each field. A value out of range becomes 255, which is out of range too.
MUSTER_DEVICE muster_helper_roles_t pack(const HelperRoles& roles) {
  const auto byte = [](auto value, int position) {
    return uint64_t{min(static_cast<uint32_t>(value), 255U)} << 8 * position;
  };
  return byte(roles.helper, 0) | byte(roles.first_worker, 1) | byte(roles.workers, 2) |
         byte(roles.first_id, 3) | byte(roles.cue, 4);
}

MUSTER_DEVICE HelperRoles unpack(muster_helper_roles_t roles) {
  const auto byte = [=](int position) { return static_cast<int>(roles >> 8 * position & 255); };
  return {byte(0), byte(1), byte(2), byte(3), static_cast<Cue>(byte(4))};
}

template <class Call>
MUSTER_DEVICE muster_session_t step(muster_device_comm_t comm, muster_helper_roles_t roles,
                                    muster_session_t session, Call call) {
  HelperWarp helper(abi::comm_at(comm), unpack(roles), abi::SessionWord::unpack(session).in_round);
  const Status status = call(helper);
  return abi::SessionWord{status, helper.in_round()}.pack();
}

}  // namespace

MUSTER_DEVICE_API muster_helper_roles_t muster_helper_roles(int32_t helper, int32_t first_worker,
                                                            int32_t workers, int32_t first_id,
                                                            uint32_t cue) {
  return pack({helper, first_worker, workers, first_id, Cue{cue}});
}

MUSTER_DEVICE_API muster_helper_roles_t muster_helper_last_warp(uint32_t cue) {
  return pack(HelperRoles::last_warp(Cue{cue}));
}

MUSTER_DEVICE_API int32_t muster_helper_valid(muster_helper_roles_t roles) {
  return unpack(roles).valid() ? 1 : 0;
}

MUSTER_DEVICE_API int32_t muster_helper_is_helper(muster_helper_roles_t roles) {
  return unpack(roles).is_helper() ? 1 : 0;
}

MUSTER_DEVICE_API int32_t muster_helper_is_worker(muster_helper_roles_t roles) {
  return unpack(roles).is_worker() ? 1 : 0;
}

MUSTER_DEVICE_API muster_session_t muster_helper_arrive(muster_device_comm_t comm,
                                                        muster_helper_roles_t roles,
                                                        muster_session_t session) {
  return step(comm, roles, session, [](HelperWarp& helper) { return helper.arrive(); });
}

MUSTER_DEVICE_API muster_session_t muster_helper_wait(muster_device_comm_t comm,
                                                      muster_helper_roles_t roles,
                                                      muster_session_t session) {
  return step(comm, roles, session, [](HelperWarp& helper) { return helper.wait(); });
}

MUSTER_DEVICE_API muster_session_t muster_helper_take_cue(muster_device_comm_t comm,
                                                          muster_helper_roles_t roles,
                                                          muster_session_t session) {
  return step(comm, roles, session, [](HelperWarp& helper) { return helper.take_cue(); });
}

MUSTER_DEVICE_API muster_session_t muster_helper_take_mbarrier_cue(
    muster_device_comm_t comm, muster_helper_roles_t roles, muster_session_t session,
    uint64_t mbarrier, uint32_t parity, uint64_t timeout_ns) {
  return step(comm, roles, session, [=](HelperWarp& helper) {
    return helper.take_cue({abi::at<void>(mbarrier), parity}, Timeout::nanoseconds(timeout_ns));
  });
}

MUSTER_DEVICE_API muster_session_t muster_helper_reply(muster_device_comm_t comm,
                                                       muster_helper_roles_t roles,
                                                       muster_session_t session,
                                                       muster_status_t status) {
  return step(comm, roles, session,
              [=](HelperWarp& helper) { return helper.reply(Status::from_bits(status)); });
}
