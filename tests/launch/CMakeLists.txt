weft_test(resilience SOURCES faults_test.cpp resume_test.cpp small_run.cpp
                     LIBRARIES weft_checkpoint weft_test_samples)
add_dependencies(resilience_test weft_command)
