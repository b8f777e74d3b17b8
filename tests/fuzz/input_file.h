// What the targets for data files share: the input as a file, and reading what was accepted.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "layouts/error.h"
#include "tests/runtime/data/reading.h"
#include "tests/support/support.h"

namespace weft::test {

inline std::string_view text_of(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

inline std::filesystem::path as_file(std::string_view name, std::string_view content) {
  static const ScratchFolder kFolder;
  std::filesystem::remove(kFolder / name);  // Truncating would make some file systems flush.
  write_file(kFolder / name, content);
  return kFolder / name;
}

// A refusal is a right answer. Any other exception ends the fuzzer.
template <class Work>
int unless_refused(Work work) {
  try {
    work();
  } catch (const InputError&) {
    return 0;
  }
  return 0;
}

// Reads the first and the last example of each split, which must be sound.
inline void read_ends(const Dataset& dataset, int64_t classes) {
  const DataInfo info = dataset.info();
  for (const Split split : {Split::train, Split::test}) {
    const int64_t count = split == Split::train ? info.train_examples : info.test_examples;
    for (int64_t index = 0; index < count; index += std::max<int64_t>(count - 1, 1)) {
      const ExampleValues example = example_of(dataset, split, index);
      if (!std::ranges::all_of(example.labels, [&](int32_t n) { return n >= 0 && n < classes; }) ||
          !std::ranges::all_of(example.images, [](float pixel) { return std::isfinite(pixel); })) {
        std::abort();
      }
    }
  }
}

inline void read_image_ends(const std::string& path) {
  const auto dataset = open_image_data(path);
  read_ends(*dataset, Sizes(dataset->info().sizes).count("classes"));
}

// As bytes where the file is a text.
inline void read_text_ends(const std::string& path, bool masked, const char* token_type = "") {
  const DataRequest request{
      .path = path, .sizes = Sizes({{"vocab", 256}, {"context", 3}}), .token_type = token_type};
  read_ends(*(masked ? open_masked_text(request) : open_text(request)), 256);
}

}  // namespace weft::test
