weft_test(compile SOURCES compile_test.cpp LIBRARIES weft_models)
