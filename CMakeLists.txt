cmake_minimum_required(VERSION 3.22)
project(weft VERSION 0.5.0 LANGUAGES C CXX)

option(WEFT_TESTS "Build the tests, the GPU emulator and the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(WEFT_CUDA "Build the CUDA back end where there is a CUDA toolkit" ON)
option(WEFT_WERROR "Make the compiler's warnings errors" OFF)
option(WEFT_UNITY "Compile each folder as one file, which is quicker but for small edits" ON)

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/cuda.cmake)
include(cmake/targets.cmake)

# Each folder depends only on those above it.
add_subdirectory(layouts)
add_subdirectory(kernels)
foreach(folder graph ops compile cluster device device/cuda files data optimizers engine settings
               checkpoint weights tasks job report plan train)
  add_subdirectory(runtime/${folder})
endforeach()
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
