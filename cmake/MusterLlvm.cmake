# Finds LLVM's tools.

# muster_find_llvm(<variable> <major version>...): the folder of the first of these versions that
# has clang, llvm-link, opt and llc. Set the variable to choose another.
function(muster_find_llvm variable)
  foreach(version IN LISTS ARGN)
    if(${variable})
      break()
    endif()
    find_program(clang NAMES clang-${version} clang HINTS /usr/lib/llvm-${version}/bin NO_CACHE)
    if(clang)
      file(REAL_PATH ${clang} clang)
      cmake_path(GET clang PARENT_PATH folder)
      execute_process(COMMAND ${clang} -dumpversion OUTPUT_VARIABLE found)
      if(found MATCHES "^${version}\\." AND EXISTS ${folder}/llvm-link AND EXISTS ${folder}/opt
         AND EXISTS ${folder}/llc)
        set(${variable} ${folder} CACHE PATH "Folder of clang, llvm-link, opt and llc" FORCE)
      endif()
    endif()
    unset(clang)
  endforeach()
endfunction()

# Bitcode is readable by the LLVM that wrote it and by later ones, so the oldest is the best.
muster_find_llvm(MUSTER_LLVM 19 20 21 22 23 24)
# NCCL's own bitcode and the sm_100 back end need a later one.
muster_find_llvm(MUSTER_NEW_LLVM 22 23 24 21 20)

function(muster_require_llvm)
  if(NOT EXISTS "${MUSTER_LLVM}/clang")
    message(FATAL_ERROR "Muster's bitcode needs clang and LLVM 19 or later. Install them (on Debian "
      "and Ubuntu: apt-get install clang-19 llvm-19), name their folder with -DMUSTER_LLVM=DIR, or "
      "go without the bitcode: -DMUSTER_BUILD_BITCODE=OFF.")
  endif()
endfunction()
