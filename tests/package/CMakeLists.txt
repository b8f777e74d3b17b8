# The package's dependencies are Debian's, so the libraries must be too.
find_program(WEFT_DPKG_SHLIBDEPS dpkg-shlibdeps)
if(NOT WEFT_DPKG_SHLIBDEPS OR NOT MPI_C_LIBRARIES MATCHES "^/usr/lib/[^;]*/openmpi/" OR
   NOT fmt_DIR MATCHES "^/usr/lib/")
  weft_skipped_test(package "a .deb needs a build on Debian's or Ubuntu's own packages")
  return()
endif()
add_test(NAME package COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${weft_BINARY_DIR})
set_tests_properties(package PROPERTIES TIMEOUT 900)
