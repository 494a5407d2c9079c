# Compiles a C or LLVM kernel, links bitcode into it, and assembles it.

include(${CMAKE_CURRENT_LIST_DIR}/MusterLlvm.cmake)
# Cached, because under FetchContent the caller does not see the variables of this folder.
set(MUSTER_CUDA_BIN ${CUDAToolkit_BIN_DIR} CACHE INTERNAL "")

# muster_compile_kernel(<stem> SOURCE <file> ARCHITECTURE <such as 90> [LLVM <folder>]
#                       [CHECKED | BITCODE <file>...] [FLAGS ...])
#
# Adds the rules for <stem>.ptx and <stem>.cubin. SOURCE is C, LLVM IR, or whatever FLAGS make clang
# accept. BITCODE defaults to libmuster_device.bc, and CHECKED takes libmuster_device_checked.bc.
function(muster_compile_kernel stem)
  cmake_parse_arguments(PARSE_ARGV 1 arg "CHECKED" "SOURCE;ARCHITECTURE;LLVM" "BITCODE;FLAGS")
  if(NOT arg_LLVM)
    muster_require_llvm()
    set(arg_LLVM ${MUSTER_LLVM})
  endif()
  if(arg_CHECKED AND arg_BITCODE)
    message(FATAL_ERROR "CHECKED and BITCODE both choose the bitcode of ${arg_SOURCE}. Leave CHECKED "
                        "out, and name the BITCODE property of muster::device_checked in the list.")
  elseif(arg_CHECKED)
    get_target_property(arg_BITCODE muster::device_checked BITCODE)
    list(APPEND arg_FLAGS -DMUSTER_CHECKED)  # for a source that uses the templates too
  elseif(NOT arg_BITCODE)
    get_target_property(arg_BITCODE muster::device BITCODE)
  endif()
  cmake_path(ABSOLUTE_PATH arg_SOURCE)
  cmake_path(ABSOLUTE_PATH stem BASE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

  # LLVM 19's back end stops at sm_90. ptxas takes such PTX for any later architecture.
  execute_process(COMMAND ${arg_LLVM}/clang -dumpversion OUTPUT_VARIABLE version)
  set(cpu sm_${arg_ARCHITECTURE})
  set(ptx +ptx87)
  if(version MATCHES "^19\\.")
    set(ptx +ptx85)
    if(arg_ARCHITECTURE GREATER 90)
      set(cpu sm_90)
    endif()
  endif()

  set(module ${arg_SOURCE})
  if(NOT arg_SOURCE MATCHES "\\.(ll|bc)$")
    set(module ${stem}.kernel.bc)
    set(language --target=nvptx64-nvidia-cuda -march=${cpu} -ffreestanding -nogpulib)
    if(arg_SOURCE MATCHES "\\.cu$")
      set(language --cuda-device-only --cuda-gpu-arch=${cpu})
    endif()
    add_custom_command(OUTPUT ${module} DEPENDS ${arg_SOURCE} DEPFILE ${stem}.d
      COMMAND ${arg_LLVM}/clang ${language} -O1 -Wno-unknown-cuda-version ${arg_FLAGS}
              "-I$<JOIN:$<TARGET_PROPERTY:muster::device,INTERFACE_INCLUDE_DIRECTORIES>,;-I>"
              -MD -MF ${stem}.d -emit-llvm -c ${arg_SOURCE} -o ${module}
      VERBATIM COMMAND_EXPAND_LISTS)
  endif()
  set(llvm_level -O3)
  set(ptxas_level -O3)
  if(MUSTER_QUICK_KERNELS)  # see muster_add_gpu_programs
    set(llvm_level -O1)
    set(ptxas_level -O0)
  endif()
  # opt and llc must both know the architecture: the bitcode chooses its paths by it.
  add_custom_command(OUTPUT ${stem}.ptx ${stem}.cubin DEPENDS ${module} ${arg_BITCODE}
    COMMAND ${arg_LLVM}/llvm-link --only-needed --internalize --suppress-warnings ${module}
            ${arg_BITCODE} -o ${stem}.linked.bc
    COMMAND ${arg_LLVM}/opt ${llvm_level} -mcpu=${cpu} -mattr=${ptx} ${stem}.linked.bc
            -o ${stem}.optimized.bc
    COMMAND ${arg_LLVM}/llc ${llvm_level} -mcpu=${cpu} -mattr=${ptx} ${stem}.optimized.bc
            -o ${stem}.ptx
    COMMAND ${MUSTER_CUDA_BIN}/ptxas ${ptxas_level} -arch=sm_${arg_ARCHITECTURE} ${stem}.ptx
            -o ${stem}.cubin
    COMMENT "Linking ${arg_SOURCE} for sm_${arg_ARCHITECTURE}" VERBATIM)
endfunction()

# muster_add_kernel(<name> SOURCE <file> [LLVM <folder>] [CHECKED | BITCODE <file>...] [FLAGS ...])
#
# A static library that holds the kernel for each of CMAKE_CUDA_ARCHITECTURES, as an image for
# cudaLibraryLoadData:   extern "C" const unsigned long long <name>[];
function(muster_add_kernel name)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/${name})
  string(REGEX MATCHALL "[0-9]+" architectures "${CMAKE_CUDA_ARCHITECTURES}")
  if(NOT architectures)  # "native", "all" and the like
    set(architectures 80 90 100)
  endif()
  list(REMOVE_DUPLICATES architectures)
  list(SORT architectures COMPARE NATURAL)
  set(images)
  set(cubins)
  foreach(architecture IN LISTS architectures)
    muster_compile_kernel(${stem}.${architecture} ARCHITECTURE ${architecture} ${ARGN})
    list(APPEND cubins ${stem}.${architecture}.cubin)
    list(APPEND images --image3=kind=elf,sm=${architecture},file=${stem}.${architecture}.cubin)
  endforeach()
  list(GET architectures -1 newest)
  list(APPEND images --image3=kind=ptx,sm=${newest},file=${stem}.${newest}.ptx)
  add_custom_command(OUTPUT ${stem}.image.c DEPENDS ${cubins}
    COMMAND ${MUSTER_CUDA_BIN}/fatbinary -64 --create=${stem}.fatbin ${images}
    COMMAND ${MUSTER_CUDA_BIN}/bin2c --const --type longlong --name ${name} ${stem}.fatbin > ${stem}.image.c
    VERBATIM)
  add_library(${name} STATIC ${stem}.image.c)
  add_dependencies(${name} muster::device)
  if("CHECKED" IN_LIST ARGN)
    add_dependencies(${name} muster::device_checked)
  endif()
endfunction()
