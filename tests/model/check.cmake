# Searches every state of a model. Run with -DSPIN=, -DCOMPILER=, -DMODEL=, -DWORK=<folder> and
# -DSETTINGS="A=1 B=2". With -DCOUNTEREXAMPLE=<regular expression>, the search must find that fault.

function(run)
  execute_process(COMMAND ${ARGN} WORKING_DIRECTORY ${WORK} RESULT_VARIABLE failed
                  OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(failed)
    message(FATAL_ERROR "${ARGV0} failed:\n${output}")
  endif()
  set(output "${output}" PARENT_SCOPE)
endfunction()

separate_arguments(SETTINGS)
list(TRANSFORM SETTINGS PREPEND -D)
file(MAKE_DIRECTORY ${WORK})
run(${SPIN} ${SETTINGS} -a ${MODEL})
run(${COMPILER} -Og -w -DSAFETY -DNOFAIR -DMEMLIM=4096 pan.c -o pan)
run(./pan -n -w22)

string(REGEX MATCH "pan:1: [^\n]*" fault "${output}")
if(COUNTEREXAMPLE)
  if(NOT fault MATCHES "${COUNTEREXAMPLE}")
    message(FATAL_ERROR "No counterexample to ${COUNTEREXAMPLE}:\n${output}")
  endif()
  message(STATUS "As documented, ${fault}")
elseif(NOT output MATCHES "errors: 0" OR output MATCHES "too small|not completed|MEMLIM")
  list(JOIN SETTINGS " " settings)
  message(FATAL_ERROR "${output}\nTo replay a fault: cd ${WORK}; spin ${settings} -p -k *.trail ${MODEL}")
else()
  string(REGEX MATCH "[0-9.e+]+ states, stored" states "${output}")
  message(STATUS "No fault in ${states}")
endif()
