add_library(weft_test_samples STATIC samples.cpp mirror.cpp)
target_compile_options(weft_test_samples PRIVATE -O1)
target_link_libraries(weft_test_samples
  PUBLIC weft_data weft_test_support
  PRIVATE ZLIB::ZLIB JPEG::JPEG PkgConfig::lmdb)

add_executable(loader_ranks loader_ranks.cpp)
target_link_libraries(loader_ranks PRIVATE weft_data)
set_target_properties(loader_ranks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${weft_BINARY_DIR}/tests/bin)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
weft_test(data SOURCES ${sources} LIBRARIES weft_test_samples)
add_dependencies(data_test loader_ranks)
