weft_test(resilience SOURCES faults_test.cpp resume_test.cpp small_run.cpp
                     LIBRARIES weft_checkpoint weft_test_samples)
add_dependencies(resilience_test weft_command)

weft_test(hub SOURCES hub_test.cpp mock_hub.cpp LIBRARIES weft_test_samples)
add_dependencies(hub_test weft_command)
