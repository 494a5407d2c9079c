// The structs of all_reduce.h that start with struct_size.
#pragma once

#include "error.hpp"

namespace muster::collectives {

/// None has grown yet. Once one does, its first size must be taken too, with defaults for the rest.
template <class Struct>
void require_initialized(const Struct& given, const char* initializer) {
  if (given.struct_size > sizeof given) {
    throw error(MUSTER_ERROR_VERSION, initializer,
                " comes from newer headers than this libmuster_collectives: upgrade the library");
  }
  require(given.struct_size == sizeof given, "struct_size is ", given.struct_size, ": start from ",
          initializer);
}

}  // namespace muster::collectives
