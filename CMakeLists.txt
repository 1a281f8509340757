cmake_minimum_required(VERSION 3.22)
project(tirflat VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS lib/*.cpp)
add_library(tirflat_core STATIC ${sources})
target_include_directories(tirflat_core PUBLIC include lib)
