cmake_minimum_required(VERSION 3.22)
project(example LANGUAGES C)

find_package(tirflat REQUIRED)
tirflat_add_kernels(kernels SOURCES matvec.tir)

add_executable(example main.c)
target_link_libraries(example PRIVATE kernels)
