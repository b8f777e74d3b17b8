// Megatron's index. The first byte says how many of the others are the tokens.
#include "tests/fuzz/input_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace weft;
  const std::string_view input = test::text_of(data, size);
  if (size == 0 || data[0] >= size) return 0;
  test::as_file("tokens.idx", input.substr(1 + data[0]));
  return test::unless_refused(
      [&] { test::read_text_ends(test::as_file("tokens.bin", input.substr(1, data[0])), false); });
}
