# Each NAME_fuzz.cpp defines LLVMFuzzerTestOneInput and becomes build/tests/bin/NAME_fuzz. With
# clang and -DWEFT_SANITIZE=fuzzer-no-link,address,undefined that is a libFuzzer program. Otherwise
# it only replays the files that it is given, which keeps it compiling.
file(GLOB fuzzers CONFIGURE_DEPENDS *_fuzz.cpp)
add_library(weft_fuzz_replay STATIC replay.cpp)
target_link_libraries(weft_fuzz_replay PRIVATE weft_test_support)
foreach(source ${fuzzers})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE weft_checkpoint weft_test_samples)
  if(WEFT_SANITIZE MATCHES fuzzer)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_link_libraries(${name} PRIVATE weft_fuzz_replay)
  endif()
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${weft_BINARY_DIR}/tests/bin)
endforeach()

add_executable(fuzz_seeds seeds.cpp)
target_link_libraries(fuzz_seeds PRIVATE weft_test_samples)
set_target_properties(fuzz_seeds PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${weft_BINARY_DIR}/tests/bin)
