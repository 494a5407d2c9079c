// Structs that start with struct_size. Only the entry points see a caller's, which may be shorter.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "error.hpp"

namespace muster::host {

// A field added in tail padding would leave struct_size as it was, and be read from an older
// caller's garbage. So these name each struct's last field, which must end where the struct does.
// For the same reason no field may go into a gap between released ones.
static_assert(sizeof(muster_config_t) ==
              offsetof(muster_config_t, gin_compact) + sizeof(std::int64_t));
static_assert(sizeof(muster_status_report_t) ==
              offsetof(muster_status_report_t, message) + sizeof(void*));
static_assert(sizeof(muster_comm_info_t) ==
              offsetof(muster_comm_info_t, sms) + sizeof(std::int32_t));
static_assert(sizeof(muster_buffer_position_t) ==
              offsetof(muster_buffer_position_t, number) + sizeof(std::uint64_t));
static_assert(sizeof(muster_stream_options_t) ==
              offsetof(muster_stream_options_t, order) + sizeof(std::uint64_t));
static_assert(sizeof(muster_window_info_t) == 40 && sizeof(muster_stall_t) == 32 &&
                  sizeof(muster_lateness_t) == 24 && sizeof(muster_barrier_statistics_t) == 72,
              "These have no struct_size, so they cannot grow");

/// The caller's fields, and the defaults for those that it lacks. Null gives the defaults.
template <class Struct>
Struct read_over(Struct defaults, const Struct* given, const char* initializer) {
  if (given == nullptr) return defaults;
  require_initialized(*given, initializer);
  std::memcpy(&defaults, given, given->struct_size);
  defaults.struct_size = sizeof defaults;
  return defaults;
}

/// Fills in the fields that the caller has. Precondition: require_initialized(destination).
template <class Struct>
void write_within(Struct& destination, Struct value) {
  value.struct_size = destination.struct_size;
  std::memcpy(&destination, &value, value.struct_size);
}

}  // namespace muster::host
