configure_file(muster_device.h ${PROJECT_BINARY_DIR}/include/muster_device.h COPYONLY)
configure_file(${PROJECT_SOURCE_DIR}/include/muster/constants.h
               ${PROJECT_BINARY_DIR}/include/muster/constants.h COPYONLY)

muster_add_bitcode_library(muster_device
  SOURCES queries.cu lsa_barrier.cu network_barriers.cu gin.cu flags.cu constant_load.ll
  EXPORTS "muster_*")
add_library(muster::device ALIAS muster_device)
target_include_directories(muster_device INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
