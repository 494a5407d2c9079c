// The C ABI's flags.
#include "abi.cuh"

using namespace muster;

namespace {

static_assert(MUSTER_FLAG_SET_BYTES(7) == FlagSet::bytes(7));
static_assert(MUSTER_EVERY_PEER == TileFlags::every_peer &&
              static_cast<int>(FlagRole::producer) == MUSTER_FLAG_ROLE_PRODUCER &&
              static_cast<int>(FlagRole::consumer) == MUSTER_FLAG_ROLE_CONSUMER);

MUSTER_DEVICE auto tile_flags(muster_device_comm_t comm, muster_window_t window, uint64_t offset,
                              muster_flag_set_t set, muster_tile_flags_t flags = 0) {
  return detail::TileFlagProtocol<detail::Gpu>(abi::locate(comm, window, offset, set >> 32),
                                               static_cast<uint32_t>(set), {flags});
}

}  // namespace

MUSTER_DEVICE_API muster_status_t muster_raise_flag(muster_coop_t coop, uint64_t flag,
                                                    uint32_t value) {
  return raise_flag(AnyCoop::from_bits(coop), abi::at<uint32_t>(flag), value).bits();
}

MUSTER_DEVICE_API muster_status_t muster_comm_raise_flag(muster_device_comm_t comm,
                                                         muster_coop_t coop, uint64_t flag,
                                                         uint32_t value) {
  return raise_flag(AnyCoop::from_bits(coop), abi::comm_at(comm), abi::at<uint32_t>(flag), value)
      .bits();
}

MUSTER_DEVICE_API muster_status_t muster_check_peers(muster_device_comm_t comm,
                                                     muster_coop_t coop) {
  return check_peers(AnyCoop::from_bits(coop), abi::comm_at(comm)).bits();
}

MUSTER_DEVICE_API muster_status_t muster_wait_flag(muster_device_comm_t comm, muster_coop_t coop,
                                                   uint64_t flag, uint32_t least,
                                                   uint64_t timeout_ns, int32_t sender,
                                                   uint32_t label) {
  return wait_flag(AnyCoop::from_bits(coop), abi::comm_at(comm), abi::at<uint32_t>(flag), least,
                   {Timeout::nanoseconds(timeout_ns), sender, label})
      .bits();
}

MUSTER_DEVICE_API muster_flag_set_t muster_flag_set(uint32_t count, uint32_t label) {
  return detail::join_words(count, label);
}

MUSTER_DEVICE_API muster_tile_flags_t muster_tile_flags_open(muster_device_comm_t comm,
                                                             muster_coop_t coop,
                                                             muster_window_t window,
                                                             uint64_t offset, muster_flag_set_t set,
                                                             uint32_t role) {
  const AnyCoop threads = AnyCoop::from_bits(coop);
  auto flags = tile_flags(comm, window, offset, set);
  flags.open(threads, detail::place_of(threads), FlagRole{role});
  return flags.state().bits;
}

MUSTER_DEVICE_API int32_t muster_tile_flags_valid(muster_tile_flags_t flags) {
  return flags != 0 ? 1 : 0;
}

MUSTER_DEVICE_API uint64_t muster_tile_flags_epoch(muster_tile_flags_t flags) {
  return detail::TileFlagState{flags}.epoch();
}

MUSTER_DEVICE_API muster_status_t muster_tile_flags_set(muster_device_comm_t comm,
                                                        muster_coop_t coop, muster_window_t window,
                                                        uint64_t offset, muster_flag_set_t set,
                                                        muster_tile_flags_t flags, int32_t peer,
                                                        uint32_t flag) {
  return tile_flags(comm, window, offset, set, flags)
      .set(AnyCoop::from_bits(coop), peer, flag)
      .bits();
}

MUSTER_DEVICE_API muster_status_t muster_tile_flags_add(muster_device_comm_t comm,
                                                        muster_coop_t coop, muster_window_t window,
                                                        uint64_t offset, muster_flag_set_t set,
                                                        muster_tile_flags_t flags, int32_t peer,
                                                        uint32_t flag, uint32_t amount) {
  return tile_flags(comm, window, offset, set, flags)
      .add(AnyCoop::from_bits(coop), peer, flag, amount)
      .bits();
}

MUSTER_DEVICE_API muster_status_t muster_tile_flags_wait(
    muster_device_comm_t comm, muster_coop_t coop, muster_window_t window, uint64_t offset,
    muster_flag_set_t set, muster_tile_flags_t flags, uint32_t first, uint32_t count,
    uint64_t timeout_ns, uint32_t least, int32_t sender, uint32_t per_sender) {
  return tile_flags(comm, window, offset, set, flags)
      .wait(AnyCoop::from_bits(coop), first, count,
            {Timeout::nanoseconds(timeout_ns), least, sender, per_sender})
      .bits();
}
