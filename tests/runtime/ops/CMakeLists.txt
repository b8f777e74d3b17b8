add_executable(ops_ranks ops_ranks.cpp cases.cpp)
target_compile_options(ops_ranks PRIVATE -O0)
target_link_libraries(ops_ranks PRIVATE weft_models)
set_target_properties(ops_ranks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${weft_BINARY_DIR}/tests/bin)

weft_test(ops SOURCES attention_test.cpp ops_test.cpp spatial_test.cpp LIBRARIES weft_models)
add_dependencies(ops_test ops_ranks)
