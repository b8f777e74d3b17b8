foreach(program collectives_ranks scenario_ranks)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE weft_device)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${weft_BINARY_DIR}/tests/bin)
endforeach()

weft_test(cluster SOURCES cluster_test.cpp host_test.cpp launcher_test.cpp LIBRARIES weft_device)
add_dependencies(cluster_test collectives_ranks scenario_ranks)
