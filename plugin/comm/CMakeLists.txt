# The parts that make no CUDA or NCCL call, so that the CPU tests can link them.
add_library(muster_comm_logic OBJECT backend.cpp ledger.cpp no_gin.cpp plan.cpp readings.cpp
                                     report.cpp roll_call.cpp settings.cpp statistics_file.cpp
                                     wording.cpp)
target_include_directories(muster_comm_logic PUBLIC .)
target_link_libraries(muster_comm_logic PUBLIC muster::headers PRIVATE muster_warnings)

add_library(muster SHARED api.cpp barriers.cpp collective.cpp comm.cpp device.cpp driver.cpp
                          exchange.cpp isolation.cpp mirror.cpp monitor.cpp nccl.cpp
                          nccl_window.cpp neighbours.cpp remains.cpp residency.cpp scribe.cpp
                          signal_reset.cu statistics.cpp stream_barrier.cu transport.cpp window.cpp
                          $<TARGET_OBJECTS:muster_comm_logic>)
add_library(muster::muster ALIAS muster)
target_compile_definitions(muster PRIVATE MUSTER_VERSION="${PROJECT_VERSION}")
target_link_libraries(muster
  PUBLIC muster::headers NCCL::nccl
  PRIVATE CUDA::cudart_static Threads::Threads ${CMAKE_DL_LIBS} $<BUILD_INTERFACE:muster_warnings>)
# Lazy binding lets the library load beside an old NCCL and explain that it is too old.
target_link_options(muster PRIVATE LINKER:-z,lazy LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(muster PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
