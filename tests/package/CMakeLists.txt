add_test(NAME package COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${weft_BINARY_DIR})
set_tests_properties(package PROPERTIES TIMEOUT 900)
