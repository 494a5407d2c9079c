# Compiles the templates, both bitcode libraries and a caller of each against other NCCLs than the
# build's, with every GIN backend on.

set(MUSTER_OTHER_NCCLS "" CACHE STRING "Prefixes of more NCCLs to compile the device code against")
if(NOT MUSTER_OTHER_NCCLS OR NOT TARGET muster::nccl_device)
  muster_skip_test(nccl_versions "it needs libmuster_nccl_device.bc and scripts/setup --tests")
  return()
endif()

# The C ABI as one translation unit, which reads NCCL's headers once.
set(c_abi ${PROJECT_SOURCE_DIR}/wrappers/c)
file(GLOB includes CONFIGURE_DEPENDS ${c_abi}/*.cu)
list(TRANSFORM includes REPLACE "^(.+)$" "#include \"\\1\"\n")
list(JOIN includes "" includes)
file(CONFIGURE OUTPUT c_abi.cu CONTENT "${includes}")

set(wrapper ${PROJECT_SOURCE_DIR}/wrappers/nccl)
set(codegen ${PROJECT_SOURCE_DIR}/tests/codegen)
get_target_property(twin muster::nccl_compat BITCODE)

function(compile_against root)
  _nccl_header_version(${root}/include version)
  if(version VERSION_EQUAL NCCL_VERSION)
    return()  # the rest of the build is its check
  endif()
  set(name nccl_${version})
  set(here ${CMAKE_CURRENT_BINARY_DIR})
  list(FIND MUSTER_CLANG_CUDA_FLAGS ${NCCL_INCLUDE_DIR} place)
  list(REMOVE_AT MUSTER_CLANG_CUDA_FLAGS ${place})
  list(INSERT MUSTER_CLANG_CUDA_FLAGS ${place} ${root}/include)

  string(REPLACE . "\\," numbers ${version})
  add_custom_command(OUTPUT ${name}.headers.ptx DEPENDS headers.cu DEPFILE ${name}.headers.d
    COMMAND ${CMAKE_CUDA_COMPILER} -ccbin ${CMAKE_CXX_COMPILER} -std=c++17 -arch=sm_90 ${MUSTER_QUICK_NVCC}
            $<$<BOOL:${MUSTER_WERROR}>:--Werror=all-warnings> "-DEXPECTED_NCCL=NCCL_VERSION(${numbers})"
            -I${PROJECT_SOURCE_DIR}/include -I${root}/include -MD -MF ${name}.headers.d
            -ptx ${CMAKE_CURRENT_SOURCE_DIR}/headers.cu -o ${here}/${name}.headers.ptx
    COMMENT "Compiling the templates against NCCL ${version}" VERBATIM COMMAND_EXPAND_LISTS)

  muster_add_bitcode_library(${name}_device FOLDER ${here} EXPORTS "muster_*"
                             SOURCES ${here}/c_abi.cu ${c_abi}/constant_load.ll)
  muster_compile_kernel(${name}.c_caller SOURCE ${codegen}/bitcode/lsa_kernels.c ARCHITECTURE 90
                        BITCODE ${here}/lib${name}_device.bc)

  set(compat ${here}/lib${name}_compat.bc)
  muster_add_bitcode_library(${name}_compat FOLDER ${here} EXPORTS "nccl*" "_ZZN11ncclCoopAny10get_vtable*"
                             SOURCES ${wrapper}/exports.cu ${wrapper}/ir_exports.cu)
  # The caller uses the names that this NCCL declares.
  set(family BITCODE ${compat})
  if(version VERSION_GREATER 2.32.3)
    list(APPEND family ${root}/lib/libnccl_device.bc LLVM ${MUSTER_NEW_LLVM} FLAGS -DIR_NAMES)
  endif()
  muster_compile_kernel(${name}.callers SOURCE ${codegen}/nccl_compat/callers.cu ARCHITECTURE 90
                        ${family} FLAGS ${MUSTER_CLANG_CUDA_FLAGS} -std=gnu++17)

  add_custom_target(${name} ALL DEPENDS ${name}.headers.ptx ${name}.c_caller.cubin ${name}.callers.cubin)
  add_dependencies(${name} ${name}_device ${name}_compat muster::nccl_compat)
  add_test(NAME nccl_versions.${version}
    COMMAND Python3::Interpreter -B ${codegen}/nccl_compat/check.py Library AcrossVersions
            --llvm ${MUSTER_NEW_LLVM} --nccl ${root}/lib/libnccl_device.bc --compat ${compat} --twin ${twin})
  set_tests_properties(nccl_versions.${version} PROPERTIES LABELS unit TIMEOUT 600)
endfunction()

foreach(root IN LISTS MUSTER_OTHER_NCCLS)
  compile_against(${root})
endforeach()
