// What the targets for data files share: the input as a file, and reading what was accepted.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "layouts/error.h"
#include "runtime/data/file_reader.h"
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
inline void read_ends(const FileRequest& request) {
  const auto dataset = open_files(request);
  const FileInfo& info = dataset->info();
  std::vector<float> pixels(info.image.rows * info.image.cols * info.image.channels);
  std::vector<int32_t> tokens(info.context);
  std::vector<int32_t> labels(std::max<int64_t>(info.context, 1));
  std::vector<float> weights(labels.size());
  for (const Split split : {Split::train, Split::test}) {
    const int64_t count = split == Split::train ? info.train_examples : info.test_examples;
    for (int64_t index = 0; index < count; index += std::max<int64_t>(count - 1, 1)) {
      dataset->read(split, index, 0, {pixels, tokens, labels, weights});
      if (!std::all_of(labels.begin(), labels.end(),
                       [&](int32_t label) { return label >= 0 && label < info.classes; }) ||
          !std::all_of(pixels.begin(), pixels.end(),
                       [](float pixel) { return std::isfinite(pixel); })) {
        std::abort();
      }
    }
  }
}

}  // namespace weft::test
