# Users' programs: they see nothing but the installed headers.
function(weft_users_program name source)
  add_executable(${name} ${source})
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE weft::weft)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${weft_BINARY_DIR}/tests/bin)
  add_dependencies(models_test ${name})
endfunction()

weft_test(models SOURCES runs.cpp reference_test.cpp same_answer_test.cpp commands_test.cpp
                         plan_test.cpp tasks_test.cpp released_test.cpp folders_test.cpp
                         llama_test.cpp lora_test.cpp pipeline_test.cpp scaling_test.cpp
                         t5_test.cpp text_classes_test.cpp pictures_test.cpp volumes_test.cpp
                         caffe_test.cpp
                 LIBRARIES weft_test_samples weft_device weft_checkpoint)
add_dependencies(models_test weft_command)
foreach(example own_model own_loop own_task unet)
  weft_users_program(${example} ${weft_SOURCE_DIR}/models/examples/${example}/${example}.cpp)
endforeach()
foreach(example own_model own_loop)
  weft_users_program(released_${example} ../released/${example}.cpp)
endforeach()
weft_users_program(task_program task_program.cpp)
weft_users_program(session_program session_program.cpp)

weft_test(session SOURCES session_test.cpp LIBRARIES weft_models)
add_dependencies(session_test session_program)
