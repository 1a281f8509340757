# Compiler and linker settings. The build types are Release, the default; Dev, which compiles fastest; and CMake's own.

include(CheckCXXSourceCompiles)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  if(PROJECT_IS_TOP_LEVEL)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Release, Dev, Debug or RelWithDebInfo" FORCE)
  else()
    add_compile_options(-O1)
  endif()
endif()
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

# Fusing a multiply and an add would make folded constants and interpreted results depend on the machine.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\.")
  # When it optimises, GCC 12 sees overlapping and oversized copies in std::string that cannot happen (its bug 105329).
  add_compile_options("$<$<NOT:$<CONFIG:Dev>>:-Wno-restrict;-Wno-stringop-overflow>")
endif()
if(TIRFLAT_WERROR OR CMAKE_BUILD_TYPE STREQUAL "Dev")
  add_compile_options(-Werror)
endif()

if(TIRFLAT_SANITIZE OR TIRFLAT_FUZZ)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=address,undefined)
endif()
if(TIRFLAT_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link -O1)
endif()

# Loading shared libraries takes longer than compiling a kernel does.
function(tirflat_link_for_speed target)
  if(NOT CMAKE_BUILD_TYPE STREQUAL "Release" OR TIRFLAT_SANITIZE OR TIRFLAT_FUZZ OR CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    return()
  endif()
  # Only where no sanitizer watches the heap.
  target_sources(${target} PRIVATE "${PROJECT_SOURCE_DIR}/tools/tirflat/allocator.cpp")
  set(CMAKE_REQUIRED_LINK_OPTIONS -static -pthread)
  check_cxx_source_compiles("int main() { delete new int; }" TIRFLAT_CAN_LINK_STATICALLY)
  if(TIRFLAT_CAN_LINK_STATICALLY)
    target_link_options(${target} PRIVATE -static -Wl,--gc-sections)
  endif()
endfunction()
