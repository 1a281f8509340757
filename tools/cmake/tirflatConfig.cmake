# find_package(tirflat) gives the program tirflat::tirflat and the function tirflat_add_kernels.

if(NOT TARGET tirflat::tirflat)
  get_filename_component(tirflat_EXECUTABLE "${CMAKE_CURRENT_LIST_DIR}/../../../bin/tirflat" ABSOLUTE)
  add_executable(tirflat::tirflat IMPORTED)
  set_target_properties(tirflat::tirflat PROPERTIES IMPORTED_LOCATION "${tirflat_EXECUTABLE}")
endif()

include("${CMAKE_CURRENT_LIST_DIR}/tirflatAddKernels.cmake")
