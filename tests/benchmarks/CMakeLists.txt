find_package(benchmark REQUIRED)

add_executable(kernels_benchmark kernels.cpp)
target_link_libraries(kernels_benchmark PRIVATE weft_device weft_kernel_cases benchmark::benchmark)
target_compile_options(kernels_benchmark PRIVATE -O0)
set_target_properties(kernels_benchmark PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                   ${weft_BINARY_DIR}/tests/bin)
