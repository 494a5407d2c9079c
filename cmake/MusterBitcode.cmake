# Builds Muster's own bitcode libraries.

include(MusterLlvm)
muster_require_llvm()

cmake_path(GET CUDAToolkit_BIN_DIR PARENT_PATH _cuda_root)
list(GET CUDAToolkit_INCLUDE_DIRS 0 _cuda_include)
# How clang compiles CUDA source that includes NCCL's headers; scripts/lint uses these too.
set(MUSTER_CLANG_CUDA_FLAGS
  -x cuda --cuda-path=${_cuda_root} -Wno-unknown-cuda-version -D_NV_RSQRT_SPECIFIER= -DNDEBUG
  -I${PROJECT_SOURCE_DIR}/include -isystem ${NCCL_INCLUDE_DIR} -isystem ${_cuda_include}/cccl
  -isystem ${CMAKE_CURRENT_LIST_DIR}/clang_shim)
list(JOIN MUSTER_CLANG_CUDA_FLAGS "\n" _lines)
file(CONFIGURE OUTPUT clang_cuda_flags.txt CONTENT "${_lines}\n")

# muster_add_bitcode_library(<name> SOURCES <.cu or .ll>... EXPORTS <glob>... [FLAGS ...]
#                            [FOLDER <by default, lib>] [NO_TEXT])
# makes lib<name>.bc, an interface target whose BITCODE property names it, and its text lib<name>.ll.
function(muster_add_bitcode_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "NO_TEXT" "FOLDER" "SOURCES;EXPORTS;FLAGS")
  if(NOT arg_FOLDER)
    set(arg_FOLDER ${PROJECT_BINARY_DIR}/lib)
  endif()
  set(stem ${arg_FOLDER}/lib${name})
  set(work ${CMAKE_CURRENT_BINARY_DIR}/${name})
  # The library is compiled for sm_80, with its questions about the architecture left unanswered.
  set(keep_reflect -nvvm-reflect-enable=false)
  set(modules)
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(ABSOLUTE_PATH source)
    if(source MATCHES "\\.ll$")
      list(APPEND modules ${source})
      continue()
    endif()
    cmake_path(GET source STEM part)
    add_custom_command(OUTPUT ${work}.${part}.bc DEPENDS ${source} DEPFILE ${work}.${part}.d
      COMMAND ${MUSTER_LLVM}/clang++ ${MUSTER_CLANG_CUDA_FLAGS} -std=gnu++17 --cuda-device-only
              --cuda-gpu-arch=sm_80 -O1 -mllvm ${keep_reflect} -DMUSTER_BITCODE -Wall -Wextra
              $<$<BOOL:${MUSTER_WERROR}>:-Werror> ${arg_FLAGS} -MD -MF ${work}.${part}.d
              -emit-llvm -c ${source} -o ${work}.${part}.bc
      COMMENT "Compiling ${part} to bitcode" VERBATIM COMMAND_EXPAND_LISTS)
    list(APPEND modules ${work}.${part}.bc)
  endforeach()

  list(JOIN arg_EXPORTS "," exports)
  set(strip ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/strip_module.cmake)
  set(text)
  set(write_text)
  if(NOT arg_NO_TEXT)
    set(text ${stem}.ll)
    set(write_text COMMAND ${MUSTER_LLVM}/opt -S ${stem}.bc -o ${text})
  endif()
  add_custom_command(OUTPUT ${stem}.bc ${text} DEPENDS ${modules} ${strip}
    COMMAND ${MUSTER_LLVM}/llvm-link ${modules} -S -o ${work}.linked.ll
    COMMAND ${CMAKE_COMMAND} -DMODULE=${work}.linked.ll -P ${strip}
    COMMAND ${MUSTER_LLVM}/opt ${keep_reflect} -internalize-public-api-list=${exports}
            -inline-threshold=1000000  # a helper left out of line would hide the caller's constants
            -inline-cold-callsite-threshold=1000000
            "-passes=internalize,inline,globaldce,function(sroa,early-cse,instsimplify,adce),strip-dead-prototypes"
            ${work}.linked.ll -o ${stem}.bc
    ${write_text}
    COMMENT "Linking lib${name}.bc" VERBATIM)
  add_library(${name} INTERFACE ${stem}.bc)
  set_target_properties(${name} PROPERTIES BITCODE ${stem}.bc)
endfunction()
