# Make uses one core unless it is given -j. Run as a script before TARGET is built, this builds it on all of them.

if(CMAKE_SCRIPT_MODE_FILE)
  include(ProcessorCount)
  ProcessorCount(cores)
  if(cores GREATER 1 AND NOT "$ENV{MAKEFLAGS}" MATCHES "(^| )-j" AND NOT DEFINED ENV{TIRFLAT_INNER_BUILD})
    set(ENV{TIRFLAT_INNER_BUILD} 1)
    execute_process(COMMAND "${CMAKE_COMMAND}" --build "${FOLDER}" --target ${TARGET} --parallel ${cores}
                    COMMAND_ERROR_IS_FATAL ANY)
  endif()
  return()
endif()

function(tirflat_build_in_parallel target)
  if(PROJECT_IS_TOP_LEVEL AND CMAKE_GENERATOR STREQUAL "Unix Makefiles")
    add_custom_target(${target}_in_parallel VERBATIM
      COMMAND "${CMAKE_COMMAND}" "-DFOLDER=${PROJECT_BINARY_DIR}" -DTARGET=${target} -P "${CMAKE_CURRENT_FUNCTION_LIST_FILE}")
    add_dependencies(${target} ${target}_in_parallel)
  endif()
endfunction()
