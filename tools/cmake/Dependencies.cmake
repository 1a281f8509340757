# Each package is taken from the system if it is installed, and else from a pinned release.

include(FetchContent)
if(POLICY CMP0135)
  cmake_policy(SET CMP0135 NEW)
endif()

macro(tirflat_find_or_fetch name target url sha256)
  if(NOT TARGET ${target})
    find_package(${name} CONFIG QUIET)
  endif()
  if(NOT TARGET ${target})
    message(STATUS "${name} is not installed: fetching ${url}")
    FetchContent_Declare(${name} URL ${url} URL_HASH SHA256=${sha256})
    FetchContent_MakeAvailable(${name})
    # Only headers are used, so nothing of the package is built or installed.
    string(TOLOWER ${name} lower_name)
    set_property(DIRECTORY "${${lower_name}_SOURCE_DIR}" PROPERTY EXCLUDE_FROM_ALL ON)
  endif()
endmacro()

# Gives a package to the one source file that uses it, as system headers, whose warnings are not ours.
# No shared library is linked, so the program stands alone.
# These files are slow to compile and do little work, so they are optimised less.
function(tirflat_use_package source target)
  target_include_directories(tirflat_core SYSTEM PRIVATE "$<TARGET_PROPERTY:${target},INTERFACE_INCLUDE_DIRECTORIES>")
  set_property(SOURCE ${source} APPEND PROPERTY COMPILE_DEFINITIONS
               "$<FILTER:$<TARGET_PROPERTY:${target},INTERFACE_COMPILE_DEFINITIONS>,EXCLUDE,SHARED>")
  set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS "$<$<CONFIG:Release>:-O1>")
  set_property(SOURCE ${source} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
  # CLI11 can be installed precompiled, and its headers then lack the code.
  get_target_property(type ${target} TYPE)
  if(type STREQUAL "STATIC_LIBRARY")
    target_link_libraries(tirflat_core INTERFACE "$<LINK_ONLY:${target}>")
  endif()
endfunction()

find_package(Threads REQUIRED)
tirflat_find_or_fetch(CLI11 CLI11::CLI11
  https://github.com/CLIUtils/CLI11/archive/refs/tags/v2.4.2.tar.gz
  f2d893a65c3b1324c50d4e682c0cdc021dd0477ae2c048544f39eed6654b699a)
tirflat_find_or_fetch(nlohmann_json nlohmann_json::nlohmann_json
  https://github.com/nlohmann/json/releases/download/v3.11.3/json.tar.xz
  d6c65aca6b1ed68e7a182f4757257b107ae403032760ed6ef121c9d55e81757d)
tirflat_find_or_fetch(spdlog spdlog::spdlog_header_only
  https://github.com/gabime/spdlog/archive/refs/tags/v1.17.0.tar.gz
  d8862955c6d74e5846b3f580b1605d2428b11d97a410d86e2fb13e857cd3a744)
