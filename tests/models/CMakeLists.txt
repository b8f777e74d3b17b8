foreach(example own_model own_loop)
  add_executable(${example} ${weft_SOURCE_DIR}/models/examples/${example}/${example}.cpp)
  target_compile_options(${example} PRIVATE -O0)
  target_link_libraries(${example} PRIVATE weft::weft)
  set_target_properties(${example} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${weft_BINARY_DIR}/tests/bin)
endforeach()

weft_test(models SOURCES runs.cpp reference_test.cpp same_answer_test.cpp commands_test.cpp
                         plan_test.cpp
                 LIBRARIES weft_test_samples weft_device)
add_dependencies(models_test weft_command own_model own_loop)
