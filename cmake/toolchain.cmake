# Language standard, warnings, output folders and ccache.

if((CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 11) OR
   (CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 14))
  message(FATAL_ERROR "weft needs GCC 11 or Clang 16, or later, and ${CMAKE_CXX_COMPILER} is "
                      "version ${CMAKE_CXX_COMPILER_VERSION}. Name another in CXX.")
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  # Only a new build looks: a ccache that came later would make it compile everything again.
  if(NOT DEFINED CACHE{WEFT_CCACHE})
    find_program(WEFT_CCACHE ccache)
  endif()
  if(WEFT_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    # With paths relative to the checkout, a second checkout finds the first one's objects.
    set(launcher env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${WEFT_CCACHE})
    set(CMAKE_CXX_COMPILER_LAUNCHER ${launcher})
    set(CMAKE_CUDA_COMPILER_LAUNCHER ${launcher})
  endif()
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# A build without a build type is optimized: nobody wants to train with the other kind.
if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O2)
endif()

set(warnings -Wall -Wextra -Wshadow -Wno-missing-field-initializers -Wno-sign-compare)
if(WEFT_WERROR)
  list(APPEND warnings -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${warnings};-fno-semantic-interposition>")
# On Arm, compilers fuse a product and a sum where they please, and char is unsigned. A seed must
# give the same weights, and a file the same examples, as on x86-64.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fsigned-char>")
add_link_options(LINKER:--as-needed)
# GCC 12 sees overlapping copies in plain string concatenation (its bug 105329).
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict>)
# It also takes each file of a folder that is compiled as one for a header, which others might share.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)

set(WEFT_SANITIZE "" CACHE STRING "What to give -fsanitize, such as address,undefined or thread")
if(WEFT_SANITIZE)
  set(sanitize -fsanitize=${WEFT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  # Instrumented code makes GCC warn of faults that are not there.
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${sanitize};-Wno-error>")
  add_link_options(-fsanitize=${WEFT_SANITIZE})
endif()
