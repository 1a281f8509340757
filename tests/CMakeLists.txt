tirflat_find_or_fetch(Catch2 Catch2::Catch2
  https://github.com/catchorg/Catch2/archive/refs/tags/v2.13.10.tar.gz
  d54a712b7b1d7708bc7a819a8e6e47b2fde9536f487b89ccbca295072a7d9943)

# Tests spend their time in the library, so their own code is not worth optimising.
add_compile_options(-O0)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(tirflat_testing STATIC ${support})
target_include_directories(tirflat_testing PUBLIC support)
target_link_libraries(tirflat_testing PUBLIC tirflat_core Catch2::Catch2)
if(Catch2_VERSION VERSION_GREATER_EQUAL 3)
  target_compile_definitions(tirflat_testing PUBLIC TIRFLAT_CATCH2_V3)
endif()
set_property(SOURCE support/source_root.cpp PROPERTY COMPILE_DEFINITIONS TIRFLAT_SOURCE_ROOT="${PROJECT_SOURCE_DIR}")

file(GLOB generator CONFIGURE_DEPENDS generator/*.cpp)
list(FILTER generator EXCLUDE REGEX "/main\\.cpp$")
add_library(tirflat_generator STATIC ${generator})
target_include_directories(tirflat_generator PUBLIC generator)
target_link_libraries(tirflat_generator PUBLIC tirflat_testing)
add_executable(tirflat_generate generator/main.cpp)
target_link_libraries(tirflat_generate PRIVATE tirflat_generator)

# Each folder of unit/ is one program, so that working on one part builds only its tests.
add_custom_target(tirflat_tests)
add_dependencies(tirflat_tests tirflat_generate)
file(GLOB parts CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/unit" unit/*)
foreach(part IN LISTS parts)
  file(GLOB sources CONFIGURE_DEPENDS unit/${part}/*.cpp)
  if(sources)
    add_executable(tirflat_tests_${part} ${sources})
    target_link_libraries(tirflat_tests_${part} PRIVATE tirflat_testing)
    add_dependencies(tirflat_tests tirflat_tests_${part})
    add_test(NAME ${part} COMMAND tirflat_tests_${part})
  endif()
endforeach()
target_link_libraries(tirflat_tests_generated PRIVATE tirflat_generator)

# Without libFuzzer the targets are still compiled, so that they keep up with the code.
file(GLOB fuzzers CONFIGURE_DEPENDS fuzz/*.cpp)
foreach(source IN LISTS fuzzers)
  get_filename_component(name "${source}" NAME_WE)
  if(TIRFLAT_FUZZ)
    add_executable(tirflat_fuzz_${name} "${source}" support/programs.cpp)
    target_link_options(tirflat_fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(tirflat_fuzz_${name} OBJECT "${source}")
    add_dependencies(tirflat_tests tirflat_fuzz_${name})
  endif()
  target_include_directories(tirflat_fuzz_${name} PRIVATE support)
  target_link_libraries(tirflat_fuzz_${name} PRIVATE tirflat_core)
endforeach()

# Debian keeps lit in a folder for each LLVM version.
find_package(Python3 3.11 QUIET COMPONENTS Interpreter)
file(GLOB lit_folders /usr/lib/llvm-*/build/utils/lit)
find_program(TIRFLAT_LIT NAMES lit lit.py PATHS ${lit_folders})
if(NOT Python3_FOUND OR NOT TIRFLAT_LIT)
  message(STATUS "The lit and system tests are left out: they need Python 3.11 and lit")
  return()
endif()

set(lit "${TIRFLAT_LIT}")
if(lit MATCHES "\\.py$")
  list(PREPEND lit "${Python3_EXECUTABLE}")
endif()
add_test(NAME lit COMMAND ${lit} --succinct --verbose --show-unsupported --param "python=${Python3_EXECUTABLE}"
                          --param "scratch=${PROJECT_BINARY_DIR}/lit" "${CMAKE_CURRENT_SOURCE_DIR}/lit")
set_tests_properties(lit PROPERTIES ENVIRONMENT_MODIFICATION "PATH=path_list_prepend:$<TARGET_FILE_DIR:tirflat>")

file(GLOB modules CONFIGURE_DEPENDS system/test_*.py)
foreach(module IN LISTS modules)
  string(REGEX REPLACE ".*/test_(.*)\\.py" "\\1" name "${module}")
  add_test(NAME system_${name} COMMAND Python3::Interpreter -B -m unittest --verbose test_${name}
           WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/system")
  set_tests_properties(system_${name} PROPERTIES ENVIRONMENT "TIRFLAT_BUILD_DIR=${PROJECT_BINARY_DIR}")
endforeach()
