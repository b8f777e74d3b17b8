// A tokenizer's older files, one after the other with a zero byte between them. Those that are
// empty are left out.
#include "runtime/data/tokenizers/tokenizer.h"
#include "tests/fuzz/input_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace weft;
  std::string_view input = test::text_of(data, size);
  std::filesystem::path path;
  for (const char* name : {"vocab.json", "merges.txt", "vocab.txt", "tokenizer_config.json",
                           "special_tokens_map.json", "added_tokens.json"}) {
    const std::string_view content = input.substr(0, input.find('\0'));
    path = test::as_file(name, content);
    if (content.empty()) std::filesystem::remove(path);
    input.remove_prefix(std::min(content.size() + 1, input.size()));
  }
  return test::unless_refused([&] {
    const Tokenizer tokenizer = Tokenizer::load(path.parent_path());
    for (const int32_t id : tokenizer.encode("ab abb <m> É")) {
      if (id < 0 || id >= tokenizer.size()) std::abort();
    }
  });
}
