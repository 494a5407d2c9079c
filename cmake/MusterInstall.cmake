# The install rules, the package files for CMake and pkg-config, and CPack's settings.
# Nothing installed names the prefix, so the tree can be moved.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(_package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/muster)
set(_staging ${PROJECT_BINARY_DIR}/package)

set(_namelink)
set(MUSTER_NCCL_ROOT ${NCCL_INCLUDE_DIR})
cmake_path(GET MUSTER_NCCL_ROOT PARENT_PATH MUSTER_NCCL_ROOT)
if(SKBUILD)
  # A wheel holds no links, and its NCCL is the package beside it.
  set_property(TARGET muster muster_collectives PROPERTY VERSION)
  set(_namelink NAMELINK_SKIP)
  set(MUSTER_NCCL_ROOT "\${prefix}/../../nvidia/nccl")
endif()

set_target_properties(muster_headers PROPERTIES EXPORT_NAME headers)
install(TARGETS muster muster_collectives muster_headers EXPORT muster-targets
        LIBRARY ${_namelink} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET muster_transport)
  install(TARGETS muster_transport LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/muster
                  ${PROJECT_SOURCE_DIR}/collectives/include/muster TYPE INCLUDE)
install(DIRECTORY ${PROJECT_BINARY_DIR}/include/ TYPE INCLUDE
        FILES_MATCHING PATTERN *.h PATTERN CMakeFiles EXCLUDE)
install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/ TYPE LIB
        FILES_MATCHING REGEX "/libmuster_[^/]*\\.(bc|ll|fatbin)$")
# LLVM starts a text module with a comment that names the build folder.
install(CODE [[
  foreach(module IN LISTS CMAKE_INSTALL_MANIFEST_FILES)
    if(module MATCHES "/libmuster_[^/]*\\.ll$")
      file(READ "$ENV{DESTDIR}${module}" text)
      string(REGEX REPLACE "^; ModuleID = [^\n]*\n" "" text "${text}")
      file(WRITE "$ENV{DESTDIR}${module}" "${text}")
    endif()
  endforeach()]])
install(DIRECTORY ${PROJECT_SOURCE_DIR}/wrappers/rust DESTINATION ${CMAKE_INSTALL_DATADIR}/muster
        PATTERN target EXCLUDE)

# The libraries hold code of NCCL's, so its licence goes with them. An install for one's own use
# can do without the text, hence a warning and no error.
set(_licenses ${PROJECT_SOURCE_DIR}/LICENSE ${_staging}/NOTICE)
if(NCCL_LICENSE)
  if(NOT EXISTS ${NCCL_LICENSE} OR IS_DIRECTORY ${NCCL_LICENSE})
    message(FATAL_ERROR "NCCL_LICENSE is ${NCCL_LICENSE}, which is not a file. Name NCCL's licence "
                        "text, or search for it again with -UNCCL_LICENSE.")
  endif()
  configure_file(${NCCL_LICENSE} ${_staging}/LICENSE.NCCL COPYONLY NO_SOURCE_PERMISSIONS)
  list(APPEND _licenses ${_staging}/LICENSE.NCCL)
  set(_nccl_terms "The licence text of that NCCL package is in LICENSE.NCCL.")
else()
  set(_nccl_terms "NCCL's licence text was not found. Add it before you pass these files on.")
  set(_remedy "Configure with -DNCCL_LICENSE=FILE to install it.")
  message(NOTICE "${_nccl_terms} ${_remedy}")
  install(CODE "message(WARNING [[${_nccl_terms} ${_remedy}]])")
endif()
# DOCA's licence asks for its text beside binaries, and NCCL's packages have that only in headers.
file(READ ${NCCL_INCLUDE_DIR}/nccl_device/gin/gdaki/doca_gpunetio/doca_gpunetio_device.h _doca)
string(FIND "${_doca}" "*/" _end)
string(SUBSTRING "${_doca}" 0 ${_end} _doca)
string(REGEX REPLACE "\n \\* ?" "\n" _doca "${_doca}")
string(REPLACE "/*\n" "" _doca "${_doca}")
string(STRIP "${_doca}" _doca)
file(CONFIGURE OUTPUT ${_staging}/LICENSE.DOCA CONTENT "@_doca@\n" @ONLY)
list(APPEND _licenses ${_staging}/LICENSE.DOCA)

file(READ ${PROJECT_SOURCE_DIR}/NOTICE _notice)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/NOTICE)
file(CONFIGURE OUTPUT ${_staging}/NOTICE CONTENT [[
${_notice}
This build used NCCL ${NCCL_VERSION} and CUDA ${CUDAToolkit_VERSION}.
${_nccl_terms}
]])
install(FILES ${_licenses} TYPE DOC)
if(SKBUILD)
  install(FILES ${_licenses} DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
endif()

configure_package_config_file(${CMAKE_CURRENT_LIST_DIR}/muster-config.cmake.in
  ${_staging}/muster-config.cmake INSTALL_DESTINATION ${_package_dir}
  PATH_VARS CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBDIR)
write_basic_package_version_file(${_staging}/muster-config-version.cmake
  COMPATIBILITY SameMajorVersion)
install(EXPORT muster-targets NAMESPACE muster:: DESTINATION ${_package_dir})
install(FILES ${_staging}/muster-config.cmake ${_staging}/muster-config-version.cmake
              cmake/FindNCCL.cmake cmake/MusterKernel.cmake cmake/MusterLlvm.cmake
              cmake/MusterRust.cmake
        DESTINATION ${_package_dir})

cmake_path(GET CUDAToolkit_BIN_DIR PARENT_PATH MUSTER_CUDA_ROOT)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
           OUTPUT_VARIABLE _up_to_prefix)
foreach(file IN ITEMS muster.pc muster-collectives.pc)
  configure_file(${CMAKE_CURRENT_LIST_DIR}/${file}.in ${_staging}/${file} @ONLY)
  install(FILES ${_staging}/${file} DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME
      muster-${PROJECT_VERSION}-nccl${NCCL_VERSION}-cuda${CUDAToolkit_VERSION_MAJOR}-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_SOURCE_GENERATOR "")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_VERBATIM_VARIABLES ON)
  include(CPack)
endif()
