file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
weft_test(records SOURCES ${sources} ../../models/runs.cpp LIBRARIES weft_test_samples weft_device)
add_dependencies(records_test weft_command)
