# Run by cpack: finds the Debian packages that the program and the library need. CPack's own search
# would also look at the CUDA module, whose libraries must stay optional.

if(NOT CPACK_GENERATOR STREQUAL DEB)
  return()
endif()
set(folder ${CPACK_WEFT_BINARY_DIR}/shlibdeps)
file(WRITE ${folder}/debian/control "")
execute_process(
  COMMAND dpkg-shlibdeps -O --warnings=0 ${CPACK_WEFT_BINARY_DIR}/bin/weft
          ${CPACK_WEFT_BINARY_DIR}/lib/libweft.so
  WORKING_DIRECTORY ${folder}
  OUTPUT_VARIABLE depends
  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
string(REPLACE "shlibs:Depends=" "" depends "${depends}")
set(CPACK_DEBIAN_PACKAGE_DEPENDS "${depends}, openmpi-bin")
