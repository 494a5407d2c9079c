// Inside the library errors are exceptions. api.cpp turns them into results.
#pragma once

#include <cstddef>
#include <sstream>
#include <stdexcept>
#include <string>

#include "muster/muster.h"

namespace muster::host {

template <class... Parts>
std::string join(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

struct Failure : std::runtime_error {
  template <class... Parts>
  explicit Failure(muster_result_t code, const Parts&... parts)
      : std::runtime_error(join(parts...)), result(code) {}

  muster_result_t result;
};

/// Throws MUSTER_ERROR_INVALID_ARGUMENT unless `condition` holds.
template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) throw Failure(MUSTER_ERROR_INVALID_ARGUMENT, parts...);
}

/// The size that each of muster.h's growing structs had when it was first released.
template <class Struct>
constexpr std::size_t first_size = 0;
template <>
inline constexpr std::size_t first_size<muster_config_t> = 96;
template <>
inline constexpr std::size_t first_size<muster_comm_info_t> = 64;
template <>
inline constexpr std::size_t first_size<muster_stream_options_t> = 56;
template <>
inline constexpr std::size_t first_size<muster_status_report_t> = 64;
template <>
inline constexpr std::size_t first_size<muster_buffer_position_t> = 72;

/// Checks the struct_size of a growing struct, which may come from any release up to this one.
template <class Struct>
void require_initialized(const Struct& value, const char* initializer) {
  static_assert(first_size<Struct> > 0);
  if (value.struct_size > sizeof value) {
    throw Failure(MUSTER_ERROR_VERSION, initializer,
                  " comes from newer headers than this libmuster: upgrade the library");
  }
  require(value.struct_size >= first_size<Struct> && value.struct_size % alignof(Struct) == 0,
          "struct_size is ", value.struct_size, ": start from ", initializer);
}

}  // namespace muster::host
