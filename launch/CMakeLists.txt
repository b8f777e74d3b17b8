weft_library(launch PUBLIC weft_models PRIVATE CLI11::CLI11 FOLDERS commands supervisor)
weft_set_up_code(weft_launch)
target_compile_definitions(weft_launch PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_executable(weft_command bin/weft.cpp)
set_target_properties(weft_command PROPERTIES OUTPUT_NAME weft)
target_link_libraries(weft_command PRIVATE weft_launch)
