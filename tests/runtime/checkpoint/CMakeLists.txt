weft_test(checkpoint SOURCES checkpoint_test.cpp large_manifest_test.cpp LIBRARIES weft_models)

foreach(program checkpoint_ranks checkpoint_benchmark manifest_benchmark)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE weft_checkpoint)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${weft_BINARY_DIR}/tests/bin)
endforeach()
target_link_libraries(manifest_benchmark PRIVATE weft_models)
add_dependencies(checkpoint_test checkpoint_ranks)
