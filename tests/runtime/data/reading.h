// Opens the built-in data sets, and reads their examples back.
#pragma once

#include "tests/runtime/data/samples.h"

namespace weft::test {

struct ImageOptions {
  uint64_t seed = 0;
  bool needs_train = true;
  ImageShape image = {};  // Zeros leave these two to the data.
  int64_t classes = 0;
  DataInfo former = {};
};
std::unique_ptr<Dataset> open_image_data(const std::string& path, const ImageOptions& options = {});
ImageShape shape_of(const DataInfo& info);

// Those that the data set does not give are empty.
struct ExampleValues {
  std::vector<float> images;
  std::vector<int32_t> tokens;
  std::vector<int32_t> labels;
  std::vector<float> weights;
  std::vector<int32_t> positions;
  std::vector<int32_t> places;
  bool operator==(const ExampleValues&) const = default;
};
ExampleValues example_of(const Dataset& dataset, Split split, int64_t index, int64_t epoch = 0);

// With their pixels times 255.
Images images_of(const Dataset& dataset, Split split, int64_t limit = INT64_MAX);

// The training split and then the test split, of a text with a context of 1.
std::vector<int32_t> tokens_of(const Dataset& dataset);

}  // namespace weft::test
