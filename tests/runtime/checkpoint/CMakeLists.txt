weft_test(checkpoint SOURCES checkpoint_test.cpp LIBRARIES weft_checkpoint)

foreach(program checkpoint_ranks checkpoint_benchmark)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE weft_checkpoint)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${weft_BINARY_DIR}/tests/bin)
endforeach()
add_dependencies(checkpoint_test checkpoint_ranks)
