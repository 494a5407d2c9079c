// Inside the library errors are exceptions. api.cpp turns them into results.
#pragma once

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

/// Checks the struct_size of one of muster.h's growing structs.
template <class Struct>
void require_initialized(const Struct& value, const char* initializer) {
  require(value.struct_size >= sizeof value, "struct_size is ", value.struct_size, ": start from ",
          initializer);
  if (value.struct_size > sizeof value) {
    throw Failure(MUSTER_ERROR_VERSION, initializer,
                  " comes from newer headers than this libmuster: upgrade the library");
  }
}

}  // namespace muster::host
