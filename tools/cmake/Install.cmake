# The program and its CMake package, for `cmake --install`, CPack and a Python wheel.

include(CMakePackageConfigHelpers)

# pip puts these two folders where `bin` and the prefix would be, so the package finds the program either way.
if(SKBUILD)
  set(program_folder "${SKBUILD_SCRIPTS_DIR}")
  set(share_folder "${SKBUILD_DATA_DIR}/share")
else()
  set(program_folder bin)
  set(share_folder share)
endif()

write_basic_package_version_file(tirflatConfigVersion.cmake COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(TARGETS tirflat DESTINATION "${program_folder}")
install(FILES tools/cmake/tirflatConfig.cmake tools/cmake/tirflatAddKernels.cmake
              "${PROJECT_BINARY_DIR}/tirflatConfigVersion.cmake"
        DESTINATION "${share_folder}/cmake/tirflat")
install(FILES tools/completion/tirflat.bash DESTINATION "${share_folder}/bash-completion/completions" RENAME tirflat
        COMPONENT completion)
install(FILES tools/completion/_tirflat DESTINATION "${share_folder}/zsh/site-functions" COMPONENT completion)
install(FILES tools/completion/tirflat.fish DESTINATION "${share_folder}/fish/vendor_completions.d" COMPONENT completion)
install(DIRECTORY tools/vscode DESTINATION "${share_folder}/tirflat")
install(FILES LICENSE README.md DESTINATION "${share_folder}/doc/tirflat" OPTIONAL)
install(DIRECTORY docs DESTINATION "${share_folder}/doc/tirflat")

set(CPACK_GENERATOR TGZ)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_FILE_NAME "tirflat-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}")
include(CPack)
