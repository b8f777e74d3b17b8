add_executable(print_masked print_masked.cpp)
target_compile_options(print_masked PRIVATE -O0)
target_link_libraries(print_masked PRIVATE weft_test_samples)
set_target_properties(print_masked PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${weft_BINARY_DIR}/tests/bin)
