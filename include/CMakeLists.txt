# Enough for kernels that bring their own ncclDevComm.
add_library(muster_headers INTERFACE)
add_library(muster::headers ALIAS muster_headers)
target_include_directories(muster_headers INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_compile_features(muster_headers INTERFACE cxx_std_17)
target_link_libraries(muster_headers INTERFACE NCCL::headers CUDA::toolkit)
