cmake_minimum_required(VERSION 3.25)
project(weft VERSION 0.1.0 LANGUAGES C CXX)

option(WEFT_TESTS "Build the tests, the GPU emulator and the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(WEFT_CUDA "Build the CUDA back end where there is a CUDA toolkit" ON)

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

# Each folder depends only on those above it.
add_subdirectory(layouts)
add_subdirectory(kernels)
add_subdirectory(runtime/graph)
add_subdirectory(runtime/compile)
add_subdirectory(runtime/cluster)
add_subdirectory(runtime/device)
add_subdirectory(runtime/device/cuda)
add_subdirectory(runtime/data)
add_subdirectory(runtime/train)
add_subdirectory(models)
add_subdirectory(launch)

include(cmake/library.cmake)
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/package.cmake)
endif()

if(WEFT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
