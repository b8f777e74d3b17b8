weft_test(resilience SOURCES faults_test.cpp hosts_test.cpp losing_work_test.cpp restarts_test.cpp
                             resume_test.cpp small_run.cpp
                     LIBRARIES weft_checkpoint weft_test_samples)
add_library(faltering_files MODULE faltering_files.cpp)
target_link_libraries(faltering_files PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(faltering_files PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${weft_BINARY_DIR}/tests/bin)
add_dependencies(resilience_test weft_command faltering_files)

weft_test(supervisor SOURCES supervisor_test.cpp LIBRARIES weft_launch)

weft_test(hub SOURCES hub_test.cpp mock_hub.cpp LIBRARIES weft_test_samples)
add_dependencies(hub_test weft_command)
