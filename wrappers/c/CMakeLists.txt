configure_file(muster_device.h ${PROJECT_BINARY_DIR}/include/muster_device.h COPYONLY)
configure_file(${PROJECT_SOURCE_DIR}/include/muster/constants.h
               ${PROJECT_BINARY_DIR}/include/muster/constants.h COPYONLY)

set(sources queries.cu lsa_barrier.cu network_barriers.cu grid_barrier.cu helper_warp.cu gin.cu flags.cu
            mailboxes.cu)
muster_add_bitcode_library(muster_device SOURCES ${sources} constant_load.ll EXPORTS "muster_*")

# Little waits for this one, so it is one translation unit, which reads NCCL's headers once.
muster_join_sources(all.cu ${sources})
muster_add_bitcode_library(muster_device_checked
  SOURCES ${CMAKE_CURRENT_BINARY_DIR}/all.cu constant_load.ll EXPORTS "muster_*"
  FLAGS -DMUSTER_CHECKED NO_TEXT)

foreach(name device device_checked)
  add_library(muster::${name} ALIAS muster_${name})
  target_include_directories(muster_${name} INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
endforeach()
