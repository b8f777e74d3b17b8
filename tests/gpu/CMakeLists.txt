if(NOT TARGET weft_cuda)
  return()
endif()

add_executable(gpu_ranks gpu_ranks.cpp)
target_link_libraries(gpu_ranks PRIVATE weft_device)
set_target_properties(gpu_ranks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${weft_BINARY_DIR}/tests/bin)

# These run on real GPUs where there are some.
weft_test(gpu SOURCES kernels_test.cpp device_test.cpp LIBRARIES weft_kernel_cases weft_device)
add_dependencies(gpu_test gpu_ranks weft_cuda weft_cuda_emulated)

