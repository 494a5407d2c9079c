# Compiles each barrier with each order to PTX, and has test_ordering.py follow its fences.
# test_primitives.py does the same for grid barriers, tile flags, clusters, helper warps and packets.

set(architectures 80 90 100)

# check_ordering(<compiler> <architecture> <PTX file>...)
function(check_ordering compiler architecture)
  set(name ordering.${compiler}.sm_${architecture})
  add_custom_target(muster_${name} ALL DEPENDS ${ARGN})
  add_test(NAME ${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_ordering.py
                                ${compiler} ${architecture} ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS codegen TIMEOUT 600)
endfunction()

function(check_primitives compiler architecture ptx)
  set(name ordering.primitives.${compiler}.sm_${architecture})
  add_custom_target(muster_${name} ALL DEPENDS ${ptx})
  add_test(NAME ${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_primitives.py
                                ${CUDAToolkit_BIN_DIR}/ptxas ${architecture} ${ptx})
  set_tests_properties(${name} PROPERTIES LABELS codegen TIMEOUT 600)
endfunction()

function(compile_templates source architecture ptx)
  add_custom_command(OUTPUT ${ptx} DEPENDS ${source} DEPFILE ${ptx}.d
    COMMAND ${CMAKE_CUDA_COMPILER} -ccbin ${CMAKE_CXX_COMPILER} -std=c++17 -DNDEBUG ${MUSTER_PROXY_ONLY}
            -arch=sm_${architecture} -I${PROJECT_SOURCE_DIR}/include -I${NCCL_INCLUDE_DIR}
            -MD -MF ${ptx}.d -ptx ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${ptx}
    VERBATIM)
endfunction()

foreach(architecture IN LISTS architectures)
  set(ptx ${CMAKE_CURRENT_BINARY_DIR}/nvcc.${architecture}.ptx)
  compile_templates(kernels.cu ${architecture} ${ptx})
  check_ordering(nvcc ${architecture} ${ptx})
endforeach()

foreach(architecture 80 90)  # the templates have nothing of their own for later ones
  set(ptx ${CMAKE_CURRENT_BINARY_DIR}/primitives.nvcc.${architecture}.ptx)
  compile_templates(primitives.cu ${architecture} ${ptx})
  check_primitives(nvcc ${architecture} ${ptx})
endforeach()

if(NOT MUSTER_BUILD_BITCODE)
  return()
endif()

# The library's GIN, hierarchical and grid barriers once more, for the proxy alone.
block()
  set(c_abi ${PROJECT_SOURCE_DIR}/wrappers/c)
  set(PROJECT_BINARY_DIR ${CMAKE_CURRENT_BINARY_DIR})  # keeps it out of the libraries that ship
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  muster_add_bitcode_library(muster_proxy_barriers
    SOURCES ${c_abi}/network_barriers.cu ${c_abi}/grid_barrier.cu ${c_abi}/constant_load.ll
    EXPORTS "muster_*" FLAGS ${MUSTER_PROXY_ONLY})
endblock()
get_target_property(proxy_barriers muster_proxy_barriers BITCODE)
get_target_property(library muster::device BITCODE)

foreach(architecture IN LISTS architectures)
  set(llvm ${MUSTER_LLVM})
  if(architecture GREATER 90 AND MUSTER_NEW_LLVM)
    set(llvm ${MUSTER_NEW_LLVM})
  endif()
  set(files)
  foreach(order relaxed acquire release acq_rel)
    string(TOUPPER MUSTER_ORDER_${order} constant)
    set(stem ${CMAKE_CURRENT_BINARY_DIR}/bitcode.${architecture}.${order})
    muster_compile_kernel(${stem} SOURCE kernels.c ARCHITECTURE ${architecture} LLVM ${llvm}
      BITCODE ${proxy_barriers} ${library} FLAGS -DONLY_ORDER=${order} -DONLY_CONSTANT=${constant})
    list(APPEND files ${stem}.ptx)
  endforeach()
  check_ordering(bitcode ${architecture} ${files})
  add_dependencies(muster_ordering.bitcode.sm_${architecture} muster_device muster_proxy_barriers)

  set(stem ${CMAKE_CURRENT_BINARY_DIR}/primitives.bitcode.${architecture})
  muster_compile_kernel(${stem} SOURCE primitives.c ARCHITECTURE ${architecture} LLVM ${llvm}
    BITCODE ${proxy_barriers} ${library})
  check_primitives(bitcode ${architecture} ${stem}.ptx)
  add_dependencies(muster_ordering.primitives.bitcode.sm_${architecture} muster_device
                   muster_proxy_barriers)
endforeach()
