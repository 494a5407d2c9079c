# The parts that make no CUDA call, so that the CPU tests can link them.
add_library(muster_collectives_logic OBJECT call.cpp crossing.cpp planner.cpp)
target_include_directories(muster_collectives_logic PUBLIC . include)
target_link_libraries(muster_collectives_logic PUBLIC muster::headers PRIVATE muster_warnings)

add_library(muster_collectives SHARED api.cpp gpu.cpp launcher.cpp ranks.cpp setup.cpp tuner.cpp
            kernels/fenced.cu kernels/hierarchical.cu kernels/kernels.cpp kernels/multimem.cu
            kernels/norm.cu kernels/one_shot.cu kernels/two_shot.cu
            $<TARGET_OBJECTS:muster_collectives_logic>)
add_library(muster::collectives ALIAS muster_collectives)
target_include_directories(muster_collectives
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE .)
target_link_libraries(muster_collectives
  PUBLIC muster::muster
  PRIVATE CUDA::cudart_static Threads::Threads ${CMAKE_DL_LIBS} $<BUILD_INTERFACE:muster_warnings>)
target_link_options(muster_collectives PRIVATE
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(muster_collectives PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0 EXPORT_NAME collectives INSTALL_RPATH $ORIGIN)

add_subdirectory(compat)
