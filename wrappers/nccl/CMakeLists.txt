if(NOT EXISTS ${NCCL_INCLUDE_DIR}/nccl_device_wrapper.h)
  message(STATUS "No libmuster_nccl_compat.bc: this NCCL comes without nccl_device_wrapper.h")
  return()
endif()

# The coops' function tables stay public so that they merge with NCCL's and the kernel's: their
# addresses are how a coop is recognised.
muster_add_bitcode_library(muster_nccl_compat SOURCES exports.cu
  EXPORTS "nccl*" "_ZZN11ncclCoopAny10get_vtable*")
add_library(muster::nccl_compat ALIAS muster_nccl_compat)

if(NOT (MUSTER_NEW_LLVM AND NCCL_BITCODE))
  message(STATUS "No libmuster_nccl_device.bc: it needs NCCL's bitcode and LLVM 20 or later")
  return()
endif()

# All of NCCL's bitcode, with Muster's definitions in place of NCCL's.
get_target_property(compat muster_nccl_compat BITCODE)
set(merged ${PROJECT_BINARY_DIR}/lib/libmuster_nccl_device.bc)
add_custom_command(OUTPUT ${merged} DEPENDS ${NCCL_BITCODE} ${compat}
  COMMAND ${MUSTER_NEW_LLVM}/llvm-link --suppress-warnings ${NCCL_BITCODE} --override=${compat}
          -o ${merged}
  COMMENT "Merging libmuster_nccl_compat.bc over NCCL's bitcode" VERBATIM)
add_library(muster_nccl_device INTERFACE ${merged})
add_dependencies(muster_nccl_device muster_nccl_compat)
set_target_properties(muster_nccl_device PROPERTIES BITCODE ${merged})
add_library(muster::nccl_device ALIAS muster_nccl_device)
