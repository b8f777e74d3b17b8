add_executable(print_masked print_masked.cpp)
target_compile_options(print_masked PRIVATE -O0)
target_link_libraries(print_masked PRIVATE weft_test_samples)
set_target_properties(print_masked PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${weft_BINARY_DIR}/tests/bin)

add_executable(print_tokens print_tokens.cpp)
target_compile_options(print_tokens PRIVATE -O0)
target_link_libraries(print_tokens PRIVATE weft_data)
set_target_properties(print_tokens PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${weft_BINARY_DIR}/tests/bin)
