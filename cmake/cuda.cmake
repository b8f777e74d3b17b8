# Looks for the CUDA Toolkit, NCCL and cuDNN's headers. It leaves WEFT_WITHOUT_CUDA empty if the back
# end can be built, and otherwise set to the reason.

function(weft_find_header variable name root)
  find_path(${variable} ${name} HINTS ${${root}} ENV ${root} ${CUDAToolkit_INCLUDE_DIRS} ENV CPATH
            PATH_SUFFIXES include)
endfunction()

set(WEFT_WITHOUT_CUDA "WEFT_CUDA is off")
if(NOT WEFT_CUDA)
  return()
endif()
# 12.8 brought cudaLibraryLoadData, which loads generated kernels without linking the driver.
find_package(CUDAToolkit 12.8 QUIET)
if(CUDAToolkit_FOUND AND TARGET CUDA::cublasLt AND TARGET CUDA::nvrtc)
  weft_find_header(NCCL_INCLUDE_DIR nccl.h NCCL_ROOT)
  weft_find_header(CUDNN_INCLUDE_DIR cudnn_version.h CUDNN_ROOT)
  find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 HINTS ${NCCL_ROOT} ENV NCCL_ROOT
               ${CUDAToolkit_LIBRARY_DIR} ENV LD_LIBRARY_PATH PATH_SUFFIXES lib lib64)
  set(WEFT_WITHOUT_CUDA "")
  if(NOT NCCL_INCLUDE_DIR OR NOT NCCL_LIBRARY)
    set(WEFT_WITHOUT_CUDA "NCCL was not found (NCCL_ROOT names its folder)")
  endif()
else()
  set(WEFT_WITHOUT_CUDA "there is no CUDA toolkit of version 12.8 or later")
endif()
if(WEFT_WITHOUT_CUDA)
  message(STATUS "weft: no GPU support, since ${WEFT_WITHOUT_CUDA}")
endif()
