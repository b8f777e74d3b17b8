// IDX. The first byte says how many of the others are the file of labels.
#include "tests/fuzz/input_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace weft;
  const std::string_view input = test::text_of(data, size);
  if (size == 0 || data[0] >= size) return 0;
  test::as_file("labels-idx1-ubyte", input.substr(1, data[0]));
  return test::unless_refused([&] {
    test::read_image_ends(test::as_file("images-idx3-ubyte", input.substr(1 + data[0])));
  });
}
