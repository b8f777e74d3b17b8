// Records in JSON, CSV and TSV, read as bytes. The last byte chooses the file's name and the
// options.
#include "tests/fuzz/input_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace weft;
  if (size == 0) return 0;
  // Each input has its own cache. Otherwise a long run would fill the disk.
  const test::ScratchFolder cache;
  setenv("WEFT_CACHE_DIR", cache.path().c_str(), /*overwrite=*/1);
  constexpr const char* kNames[] = {"a.jsonl", "a.json", "a.csv", "a.tsv"};
  const int choice = data[size - 1];
  return test::unless_refused([&] {
    const auto dataset =
        open_next_tokens({.path = test::as_file(kNames[choice % 4], test::text_of(data, size - 1)),
                          .sizes = Sizes({{"vocab", 256}, {"context", 3}}),
                          .pack = (choice & 4) != 0,
                          .document_masks = (choice & 8) != 0});
    for (int64_t index = 0; index < std::min<int64_t>(dataset->info().train_examples, 100);
         ++index) {
      const test::ExampleValues example = test::example_of(*dataset, Split::train, index);
      for (int i = 0; i < 3; ++i) {
        const bool sound = example.tokens[i] >= 0 && example.tokens[i] < 256 &&
                           example.labels[i] >= -1 && example.labels[i] < 256 &&
                           example.positions[i] >= 0 && example.positions[i] <= i;
        if (!sound) std::abort();
      }
    }
  });
}
