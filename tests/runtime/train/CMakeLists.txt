add_executable(numerics_ranks numerics_ranks.cpp)
target_compile_options(numerics_ranks PRIVATE -O0)
target_link_libraries(numerics_ranks PRIVATE weft_train GTest::gmock)
set_target_properties(numerics_ranks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${weft_BINARY_DIR}/tests/bin)

weft_test(train SOURCES train_test.cpp LIBRARIES weft_train)
add_dependencies(train_test numerics_ranks)
