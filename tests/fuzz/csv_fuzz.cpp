// CSV files.
#include "tests/fuzz/input_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace weft;
  const std::string_view input = test::text_of(data, size);
  return test::unless_refused([&] { test::read_image_ends(test::as_file("digits.csv", input)); });
}
