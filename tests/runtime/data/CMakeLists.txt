add_library(weft_test_samples STATIC samples.cpp reading.cpp mirror.cpp)
target_compile_options(weft_test_samples PRIVATE -O1)
target_link_libraries(weft_test_samples
  PUBLIC weft_data weft_test_support
  PRIVATE ZLIB::ZLIB JPEG::JPEG ${LMDB_LIBRARY})
target_include_directories(weft_test_samples SYSTEM PRIVATE ${LMDB_INCLUDE_DIR})

foreach(program loader_ranks convert_images)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE weft_test_samples)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${weft_BINARY_DIR}/tests/bin)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
weft_test(data SOURCES ${sources} LIBRARIES weft_test_samples)
add_dependencies(data_test loader_ranks)
