if(NOT TARGET weft_cuda)
  file(GLOB sources *_test.cpp)
  weft_unbuilt_tests(gpu "built without the CUDA toolkit" ${sources})
  return()
endif()

add_executable(gpu_ranks gpu_ranks.cpp)
target_link_libraries(gpu_ranks PRIVATE weft_device)
set_target_properties(gpu_ranks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${weft_BINARY_DIR}/tests/bin)

# These run on real GPUs where there are some.
weft_test(gpu SOURCES kernels_test.cpp device_test.cpp LIBRARIES weft_kernel_cases weft_device)
add_dependencies(gpu_test gpu_ranks weft_cuda_emulated)
weft_test(gpu_training SOURCES training_test.cpp LIBRARIES weft_device)
add_dependencies(gpu_training_test weft_command weft_cuda_emulated)

weft_test(emulator SOURCES emulator_test.cpp LIBRARIES weft_cuda_emulated)
add_dependencies(emulator_test gpu_ranks)

set(kernels ${weft_SOURCE_DIR}/kernels/cuda)
weft_test(nvrtc SOURCES nvrtc_test.cpp machine_code.cpp ${kernels}/nvrtc.cpp ${kernels}/source.cpp
                        ${kernels}/status.cpp
                LIBRARIES weft_cuda_headers weft_models weft_train CUDA::nvrtc CUDA::cudart)
add_dependencies(nvrtc_test weft_cuda)

if(WEFT_HAS_CUDNN)
  target_sources(gpu_test PRIVATE cudnn_test.cpp)
  set(graphs api attention convolution engine graph)
  list(TRANSFORM graphs REPLACE ".+" "${kernels}/cudnn/\\0.cpp")
  weft_test(cudnn_plans SOURCES cudnn_plans_test.cpp ${graphs}
                        LIBRARIES weft_cuda_headers weft_kernel_cases)
  target_compile_definitions(cudnn_plans_test PRIVATE
                             WEFT_DRIVER_STUB="${CUDA_cuda_driver_LIBRARY}")
else()
  weft_unbuilt_tests(gpu "built without cuDNN" cudnn_test.cpp cudnn_plans_test.cpp)
endif()
