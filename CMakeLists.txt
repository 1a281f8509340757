cmake_minimum_required(VERSION 3.22)
project(tirflat VERSION 0.4.2 LANGUAGES CXX DESCRIPTION "Transforms TVM's TensorIR and compiles it to CUDA or C")

option(TIRFLAT_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TIRFLAT_WERROR "Treat compiler warnings as errors" OFF)
option(TIRFLAT_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(TIRFLAT_FUZZ "Build the libFuzzer targets, with sanitizers; needs clang" OFF)

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/tools/cmake")
include(BuildFlags)
include(Dependencies)
include(ReportPage)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS lib/*.cpp)
add_library(tirflat_core STATIC ${sources})
target_include_directories(tirflat_core PUBLIC include lib)
target_link_libraries(tirflat_core PUBLIC Threads::Threads)
set_property(SOURCE lib/driver/command_line.cpp APPEND PROPERTY COMPILE_DEFINITIONS TIRFLAT_VERSION="${PROJECT_VERSION}")
tirflat_use_package(lib/driver/command_line.cpp CLI11::CLI11)
tirflat_use_package(lib/driver/json.cpp nlohmann_json::nlohmann_json)
tirflat_use_package(lib/lsp/server.cpp nlohmann_json::nlohmann_json)
tirflat_use_package(lib/driver/log.cpp spdlog::spdlog_header_only)
tirflat_embed_page(lib/driver/report/report.cpp)
# The interpreter's loops over lanes become vector instructions only at -O3.
set_source_files_properties(lib/interp/compile_accesses.cpp lib/interp/compile_arithmetic.cpp lib/interp/machine_accesses.cpp
  lib/interp/tile.cpp PROPERTIES COMPILE_OPTIONS "$<$<CONFIG:Release>:-O3>" SKIP_PRECOMPILE_HEADERS ON)
target_precompile_headers(tirflat_core PRIVATE <algorithm> <map> <optional> <unordered_map> <unordered_set>
                          include/tirflat/ir/builder.h)

add_executable(tirflat tools/tirflat/main.cpp)
target_link_libraries(tirflat PRIVATE tirflat_core)
tirflat_link_for_speed(tirflat)

# What a project gets from FetchContent is what it would get from find_package.
add_executable(tirflat::tirflat ALIAS tirflat)
include(tirflatAddKernels)
if(PROJECT_IS_TOP_LEVEL)
  include(Install)
endif()

if(TIRFLAT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
