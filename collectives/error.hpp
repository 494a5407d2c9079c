// Errors, as the C API will return them.
#pragma once

#include <sstream>

#include "muster/muster.hpp"

namespace muster::collectives {

template <class... Parts>
Error error(muster_result_t result, const Parts&... parts) {
  std::ostringstream text;
  ((text << "all-reduce: ") << ... << parts);
  return {result, text.str()};
}

template <class... Parts>
Error invalid(const Parts&... parts) {
  return error(MUSTER_ERROR_INVALID_ARGUMENT, parts...);
}

template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) throw invalid(parts...);
}

}  // namespace muster::collectives
