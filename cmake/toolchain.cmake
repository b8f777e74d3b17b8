# Language standard, warnings, output folders and ccache.

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  find_program(WEFT_CCACHE ccache)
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
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# A build without a build type is optimized: nobody wants to train with the other kind.
if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O2)
endif()

set(warnings -Wall -Wextra -Wshadow -Wno-missing-field-initializers -Wno-sign-compare)
if(PROJECT_IS_TOP_LEVEL)
  list(APPEND warnings -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${warnings};-fno-semantic-interposition>")
# GCC 12 sees overlapping copies in plain string concatenation (its bug 105329).
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict>)

set(WEFT_SANITIZE "" CACHE STRING "What to give -fsanitize, such as address,undefined or thread")
if(WEFT_SANITIZE)
  set(sanitize -fsanitize=${WEFT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  # Instrumented code makes GCC warn of faults that are not there.
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${sanitize};-Wno-error>")
  add_link_options(-fsanitize=${WEFT_SANITIZE})
endif()
