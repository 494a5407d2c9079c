# What `python -m muster doctor --thorough` cannot compile at run time. Nothing links it.
add_library(muster_doctor MODULE nccl_barrier.cu)
target_link_libraries(muster_doctor PRIVATE muster::headers NCCL::nccl CUDA::cudart_static
                                            muster_warnings)
set_target_properties(muster_doctor PROPERTIES CUDA_VISIBILITY_PRESET hidden)

if(MUSTER_INSTALL)
  include(GNUInstallDirs)
  install(TARGETS muster_doctor LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
