// A tokenizer.json, then a zero byte, then a text to encode.
#include "runtime/data/tokenizers/tokenizer.h"
#include "tests/fuzz/input_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace weft;
  const std::string_view input = test::text_of(data, size);
  const size_t end = std::min(input.find('\0'), size);
  return test::unless_refused([&] {
    const Tokenizer tokenizer =
        Tokenizer::load(test::as_file("tokenizer.json", input.substr(0, end)));
    const std::vector<int32_t> ids = tokenizer.encode(input.substr(end));
    for (const int32_t id : ids) {
      if (id < 0 || id >= tokenizer.size()) std::abort();
    }
    tokenizer.decode(ids);
  });
}
