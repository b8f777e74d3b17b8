# What `cmake --install` installs and `cpack -G DEB` packs. The tree works wherever it is put.

include(CMakePackageConfigHelpers)

# Libraries from conda or a module are found where they were at the build.
set_target_properties(weft_command weft PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS weft_command RUNTIME DESTINATION bin)
install(TARGETS weft EXPORT weft LIBRARY DESTINATION lib)
if(TARGET weft_cuda)
  install(TARGETS weft_cuda LIBRARY DESTINATION lib)
endif()
install(DIRECTORY ${WEFT_INCLUDE_DIR}/weft DESTINATION include)
install(EXPORT weft NAMESPACE weft:: FILE weft-config.cmake DESTINATION lib/cmake/weft)
write_basic_package_version_file(weft-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${weft_BINARY_DIR}/weft-config-version.cmake DESTINATION lib/cmake/weft)
install(FILES README.md DESTINATION share/doc/weft)
install(DIRECTORY docs models/examples DESTINATION share/doc/weft PATTERN build EXCLUDE)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The weft maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Trains one model on a mesh of CPUs or GPUs")
set(CPACK_PACKAGE_DESCRIPTION
    "A model is C++ over tensors with named dimensions, and a one-line layout splits it.
GPUs are used where the CUDA runtime, cuBLAS, NVRTC and NCCL are installed.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_WEFT_BINARY_DIR ${weft_BINARY_DIR})
set(CPACK_PROJECT_CONFIG_FILE ${weft_SOURCE_DIR}/cmake/package_depends.cmake)
include(CPack)
