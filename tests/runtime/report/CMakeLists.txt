weft_test(results SOURCES results_test.cpp commands_test.cpp LIBRARIES weft_report weft_test_samples)
add_dependencies(results_test weft_command)
