# The CUDA back end, lib/libweft_cuda.so. Without a toolkit and NCCL, weft builds without it.

if(NOT WEFT_CUDA)
  return()
endif()
# 12.8 brought cudaLibraryLoadData, which loads generated kernels without linking the driver.
find_package(CUDAToolkit 12.8 QUIET GLOBAL)
if(NOT CUDAToolkit_FOUND OR NOT TARGET CUDA::cublasLt OR NOT TARGET CUDA::nvrtc)
  message(STATUS "weft: no GPU support, since there is no CUDA toolkit of version 12.8 or later")
  return()
endif()
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${NCCL_ROOT} ENV NCCL_ROOT ${CUDAToolkit_INCLUDE_DIRS}
          PATH_SUFFIXES include)
find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 HINTS ${NCCL_ROOT} ENV NCCL_ROOT
             ${CUDAToolkit_LIBRARY_DIR} PATH_SUFFIXES lib lib64)
if(NOT NCCL_INCLUDE_DIR OR NOT NCCL_LIBRARY)
  message(STATUS "weft: no GPU support, since NCCL was not found; set NCCL_ROOT to its folder")
  return()
endif()

if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
# Machine code for Ampere, Ada and Hopper, and PTX for whatever is newer.
set(CMAKE_CUDA_ARCHITECTURES "80-real;90" CACHE STRING "The GPUs to compile kernels for")
enable_language(CUDA)
# CMake 3.25 does not know that nvcc speaks C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)

# NVRTC gets the device headers as texts, each after those that it includes.
set(kernels ${weft_SOURCE_DIR}/kernels/cuda)
set(device_headers "")
function(embed_headers constant)
  set(all "")
  foreach(header ${ARGN})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernels}/${header})
    file(READ ${kernels}/${header} text)
    string(REGEX REPLACE "#(include|pragma once)[^\n]*" "" text "${text}")
    string(APPEND all "${text}")
  endforeach()
  set(device_headers "${device_headers}constexpr const char* ${constant} = R\"text(${all})text\";\n"
      PARENT_SCOPE)
endfunction()
embed_headers(kCommonHeaders intrinsics.cuh nest.h pack.cuh functions.cuh shares.cuh)
embed_headers(kLoopHeaders ../random.h loops.cuh)
embed_headers(kRowHeaders team.cuh layer_norm.cuh cross_entropy.cuh)
set(generated ${weft_BINARY_DIR}/generated)
file(CONFIGURE OUTPUT ${generated}/kernels/cuda/device_headers.h @ONLY
     CONTENT "#pragma once\n@device_headers@")

# What the back end is compiled against, and its host code. The emulator takes both as they are.
add_library(weft_cuda_headers INTERFACE)
target_include_directories(weft_cuda_headers SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS}
                                                              ${NCCL_INCLUDE_DIR} ${generated})
target_link_libraries(weft_cuda_headers INTERFACE weft_kernels Threads::Threads ${CMAKE_DL_LIBS})
file(GLOB host_sources CONFIGURE_DEPENDS *.cpp ${kernels}/*.cpp)

# Only cuDNN's headers are needed here: the module loads the library at run time.
option(WEFT_CUDNN "Use cuDNN where it is installed" ON)
find_path(CUDNN_INCLUDE_DIR cudnn_version.h HINTS ${CUDNN_ROOT} ENV CUDNN_ROOT
          ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES include)
set(cudnn_version "")
if(WEFT_CUDNN AND CUDNN_INCLUDE_DIR)
  file(STRINGS ${CUDNN_INCLUDE_DIR}/cudnn_version.h cudnn_version REGEX "define CUDNN_M(AJ|IN)OR ")
  string(REGEX MATCHALL "[0-9]+" cudnn_version "${cudnn_version}")
  list(JOIN cudnn_version . cudnn_version)
endif()
if(cudnn_version MATCHES "^9\\.[1-9][0-9]")
  add_library(weft_cudnn_headers INTERFACE)
  target_include_directories(weft_cudnn_headers SYSTEM INTERFACE ${CUDNN_INCLUDE_DIR})
  target_link_libraries(weft_cuda_headers INTERFACE weft_cudnn_headers)
  file(GLOB cudnn_sources CONFIGURE_DEPENDS ${kernels}/cudnn/*.cpp)
  list(REMOVE_ITEM cudnn_sources ${kernels}/cudnn/absent.cpp)
else()
  message(STATUS "weft: no cuDNN, which takes WEFT_CUDNN and the headers of version 9.10 or a "
                 "later 9; set CUDNN_ROOT to its folder")
  set(cudnn_sources ${kernels}/cudnn/absent.cpp)
endif()

add_library(weft_cuda_host OBJECT ${host_sources} ${cudnn_sources})
target_link_libraries(weft_cuda_host PUBLIC weft_cuda_headers)

file(GLOB device_sources CONFIGURE_DEPENDS ${kernels}/*.cu)
add_library(weft_cuda MODULE ${device_sources})
set_target_properties(weft_cuda PROPERTIES CUDA_RUNTIME_LIBRARY None INSTALL_RPATH_USE_LINK_PATH ON)
# Left uncompressed, the machine code can be read by the test that looks for spilled registers.
target_compile_options(weft_cuda PRIVATE --no-compress)
target_link_libraries(weft_cuda PRIVATE weft_cuda_host CUDA::cudart CUDA::cublasLt CUDA::nvrtc
                                        ${NCCL_LIBRARY})
