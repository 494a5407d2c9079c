# A user's project. It takes Muster from an install, or from the git URL in MUSTER_GIT.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES C CXX CUDA)

if(MUSTER_GIT)
  include(FetchContent)
  FetchContent_Declare(muster GIT_REPOSITORY ${MUSTER_GIT} GIT_TAG ${MUSTER_GIT_TAG})
  FetchContent_MakeAvailable(muster)
else()
  find_package(muster 0.1 REQUIRED)
endif()

muster_add_kernel(c_kernel SOURCE kernel.c)
muster_add_kernel(checked_kernel SOURCE kernel.c CHECKED)
add_executable(consumer main.c kernel.cu)
target_link_libraries(consumer PRIVATE muster::muster c_kernel)
target_compile_definitions(consumer PRIVATE HAVE_C_KERNEL)

add_executable(reducer reducer.c reduce.cpp)
target_link_libraries(reducer PRIVATE muster::collectives)

include(GNUInstallDirs)
set_target_properties(consumer PROPERTIES INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR})
install(TARGETS consumer)
