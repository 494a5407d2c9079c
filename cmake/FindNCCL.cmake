# Finds NCCL with its device API.
#
#   NCCL_ROOT       where to look first (a CMake or an environment variable)
#   NCCL_BITCODE    libnccl_device.bc, where the package has it
#   NCCL_LICENSE    the package's licence text, where it has one; set it to name the file
#   NCCL::headers   the include folder
#   NCCL::nccl      the shared library and the headers
#
# CUDA toolkits and distributions may carry an old NCCL, so the search passes over those.

function(_nccl_header_version folder out)
  file(STRINGS ${folder}/nccl.h lines REGEX "^#define NCCL_(MAJOR|MINOR|PATCH) ")
  string(REGEX MATCHALL "[0-9]+" parts "${lines}")
  list(JOIN parts . version)
  set(${out} ${version} PARENT_SCOPE)
endfunction()

function(_nccl_is_new_enough result folder)
  _nccl_header_version(${folder} version)
  if(version VERSION_LESS "${NCCL_FIND_VERSION}")
    set_property(GLOBAL APPEND_STRING PROPERTY _nccl_too_old "NCCL ${version} in ${folder} is too old. ")
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

# Each kind of package keeps the text in a place of its own.
function(_nccl_find_license prefix version out)
  file(REAL_PATH ${prefix}/../.. site_packages)
  set(dist_info ${site_packages}/nvidia_nccl_cu*-${version}.*dist-info)
  set(patterns ${dist_info}/licenses/License.txt ${dist_info}/License.txt)

  # conda leaves it in its package cache, which the environment's record names.
  file(GLOB records ${prefix}/conda-meta/nccl-${version}[.-]*.json)
  foreach(record IN LISTS records)
    file(READ ${record} json)
    string(JSON package ERROR_VARIABLE error GET "${json}" extracted_package_dir)
    if(NOT error)
      list(APPEND patterns ${package}/info/licenses/LICENSE*)
    endif()
  endforeach()

  list(APPEND patterns
    ${prefix}/share/doc/libnccl-dev/copyright ${prefix}/share/doc/libnccl2/copyright  # deb
    ${prefix}/share/doc/libnccl*/LICENSE.txt)                                         # rpm

  # A tar archive has it at the top, where a prefix that NCCL shares may have someone else's.
  if(EXISTS ${prefix}/LICENSE.txt)
    file(STRINGS ${prefix}/LICENSE.txt holder REGEX "NVIDIA CORPORATION")
    if(holder)
      list(APPEND patterns ${prefix}/LICENSE.txt)
    endif()
  endif()

  foreach(pattern IN LISTS patterns)
    file(GLOB found LIST_DIRECTORIES false ${pattern})
    if(found)
      list(GET found 0 text)
      set(${out} ${text} PARENT_SCOPE)
      return()
    endif()
  endforeach()
endfunction()

set(NCCL_LICENSE "" CACHE FILEPATH "NCCL's licence text, where it is not found unaided")

if(NCCL_ROOT OR DEFINED ENV{NCCL_ROOT})
  # Someone who names an NCCL wants that one, or an error.
  find_path(NCCL_INCLUDE_DIR nccl.h PATHS ${NCCL_ROOT} ENV NCCL_ROOT PATH_SUFFIXES include
            VALIDATOR _nccl_is_new_enough NO_DEFAULT_PATH)
else()
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ENV NCCL_HOME ENV CONDA_PREFIX ${CUDAToolkit_INCLUDE_DIRS}
            PATH_SUFFIXES include nvidia/nccl/include VALIDATOR _nccl_is_new_enough)
endif()

if(NCCL_INCLUDE_DIR)
  _nccl_header_version(${NCCL_INCLUDE_DIR} NCCL_VERSION)
  cmake_path(GET NCCL_INCLUDE_DIR PARENT_PATH _nccl_prefix)
  find_library(NCCL_LIBRARY NAMES libnccl.so.2 nccl PATHS ${_nccl_prefix}
               PATH_SUFFIXES lib lib64 lib/${CMAKE_LIBRARY_ARCHITECTURE} NO_DEFAULT_PATH)
  find_file(NCCL_BITCODE libnccl_device.bc PATHS ${_nccl_prefix}
            PATH_SUFFIXES lib lib64 lib/${CMAKE_LIBRARY_ARCHITECTURE} NO_DEFAULT_PATH)
  if(NOT NCCL_LICENSE)
    _nccl_find_license(${_nccl_prefix} ${NCCL_VERSION} NCCL_LICENSE)
  endif()
endif()

get_property(_nccl_too_old GLOBAL PROPERTY _nccl_too_old)
include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(NCCL
  REQUIRED_VARS NCCL_LIBRARY NCCL_INCLUDE_DIR
  VERSION_VAR NCCL_VERSION
  REASON_FAILURE_MESSAGE "${_nccl_too_old}Muster needs NCCL ${NCCL_FIND_VERSION} or later. Run \
scripts/setup, or 'pip install --target DIR nvidia-nccl-cu13' and pass -DNCCL_ROOT=DIR/nvidia/nccl.")

if(NCCL_FOUND AND NOT TARGET NCCL::headers)
  add_library(NCCL::headers INTERFACE IMPORTED GLOBAL)
  # Not a system folder: nvcc would search its own, which may hold an older NCCL, first.
  set_target_properties(NCCL::headers PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES ${NCCL_INCLUDE_DIR} SYSTEM OFF)
  add_library(NCCL::nccl SHARED IMPORTED GLOBAL)
  set_target_properties(NCCL::nccl PROPERTIES
    IMPORTED_LOCATION ${NCCL_LIBRARY} IMPORTED_SONAME libnccl.so.2
    INTERFACE_LINK_LIBRARIES NCCL::headers SYSTEM OFF)
endif()
