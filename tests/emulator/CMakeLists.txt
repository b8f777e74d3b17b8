# tests/lib/libweft_cuda_emulated.so: the CUDA back end's own objects and kernels, linked with
# stand-ins for NVIDIA's libraries.

if(NOT TARGET weft_cuda)
  return()
endif()
find_package(Boost REQUIRED CONFIG COMPONENTS context)

file(GLOB kernels CONFIGURE_DEPENDS ${weft_SOURCE_DIR}/kernels/cuda/*.cu)
set(host_kernels "")
foreach(kernel ${kernels})
  cmake_path(GET kernel STEM name)
  file(CONFIGURE OUTPUT ${name}_on_host.cpp CONTENT [[
#include "tests/emulator/static_prelude.h"
#include "kernels/cuda/${name}.cu"
]])
  list(APPEND host_kernels ${CMAKE_CURRENT_BINARY_DIR}/${name}_on_host.cpp)
endforeach()
# A misaligned access ends the process, as it would end a kernel.
set(flags -Wno-unknown-pragmas -fno-strict-aliasing -fno-math-errno -fsanitize=alignment
          -fsanitize-undefined-trap-on-error)
set_source_files_properties(${host_kernels} PROPERTIES COMPILE_OPTIONS "${flags}")

file(GLOB stand_ins CONFIGURE_DEPENDS *.cpp)
add_library(weft_cuda_emulated SHARED ${stand_ins} ${host_kernels})
# Products take most of an emulated step, and are three times as quick with AVX2.
include(CheckCXXSourceRuns)
check_cxx_source_runs("int main() { return !__builtin_cpu_supports(\"avx2\"); }" WEFT_HOST_HAS_AVX2)
if(WEFT_HOST_HAS_AVX2)
  set_source_files_properties(multiply.cpp PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
endif()
set_property(SOURCE nvrtc.cpp PROPERTY COMPILE_DEFINITIONS
  WEFT_EMULATOR_COMPILER="${CMAKE_CXX_COMPILER}"
  WEFT_EMULATOR_SOURCES="${CMAKE_CURRENT_SOURCE_DIR}"
  WEFT_EMULATOR_DEFAULT_CACHE="${weft_BINARY_DIR}/tests/emulator/kernels")
target_link_libraries(weft_cuda_emulated PRIVATE weft_cuda_host Boost::context MPI::MPI_C
                                                 Eigen3::Eigen
                                         PUBLIC weft_cuda_headers)
if(WEFT_HAS_CUDNN)
  target_sources(weft_cuda_emulated PRIVATE cudnn/api.cpp cudnn/convolution.cpp cudnn/operations.cpp)
  target_link_options(weft_cuda_emulated PRIVATE LINKER:--wrap=dlopen)
endif()
# It binds to its own stand-ins, even in a process that has loaded the real libraries.
target_link_options(weft_cuda_emulated PRIVATE LINKER:-Bsymbolic-functions LINKER:-z,nodelete)
set_target_properties(weft_cuda_emulated PROPERTIES LIBRARY_OUTPUT_DIRECTORY
                                                    ${weft_BINARY_DIR}/tests/lib)
# AddressSanitizer does not know of the fibers' stacks, and warns as each fiber starts.
set_property(SOURCE threads.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=address)
