#include "tests/runtime/data/reading.h"

#include <cmath>

namespace weft::test {
namespace {

ExampleValues values_of(const Dataset& dataset, const Fields& fields, Split split, int64_t index,
                        int64_t epoch) {
  ExampleValues values;
  std::vector<std::byte*> places;
  const auto add = [&](auto& vector, const Field& field) {
    vector.resize(field.shape.elements());
    places.push_back(reinterpret_cast<std::byte*>(vector.data()));
  };
  for (const Field& field : fields) {
    if (field.type == DType::f32)
      add(field.name == "images" ? values.images : values.weights, field);
    if (field.name == "positions") {
      add(values.positions, field);
    } else if (field.name == "places") {
      add(values.places, field);
    } else if (field.type == DType::i32) {
      add(field.name == "tokens" ? values.tokens : values.labels, field);
    }
  }
  dataset.read(split, index, epoch, {fields, places});
  return values;
}

int64_t examples_in(const DataInfo& info, Split split) {
  return split == Split::train ? info.train_examples : info.test_examples;
}

}  // namespace

std::unique_ptr<Dataset> open_image_data(const std::string& path, const ImageOptions& options) {
  return open_images({.path = path,
                      .sizes = Sizes({{"rows", options.image.rows},
                                      {"cols", options.image.cols},
                                      {"channels", options.image.channels},
                                      {"classes", options.classes}}),
                      .seed = options.seed,
                      .needs_train = options.needs_train,
                      .former = options.former});
}

ImageShape shape_of(const DataInfo& info) {
  const Sizes sizes(info.sizes);
  return {sizes.count("rows"), sizes.count("cols"), sizes.count("channels")};
}

ExampleValues example_of(const Dataset& dataset, Split split, int64_t index, int64_t epoch) {
  return values_of(dataset, dataset.info().fields, split, index, epoch);
}

Images images_of(const Dataset& dataset, Split split, int64_t limit) {
  const DataInfo info = dataset.info();
  Images images{shape_of(info)};
  for (int64_t i = 0; i < std::min(limit, examples_in(info, split)); ++i) {
    const ExampleValues example = values_of(dataset, info.fields, split, i, 0);
    std::string& bytes = images.pixels.emplace_back();
    for (const float pixel : example.images) bytes += static_cast<char>(std::lround(pixel * 255));
    images.labels.push_back(example.labels[0]);
  }
  return images;
}

std::vector<int32_t> tokens_of(const Dataset& dataset) {
  const DataInfo info = dataset.info();
  std::vector<int32_t> tokens;
  for (const Split split : {Split::train, Split::test}) {
    for (int64_t i = 0; i < examples_in(info, split); ++i) {
      const ExampleValues example = values_of(dataset, info.fields, split, i, 0);
      if (i == 0) tokens.push_back(example.tokens[0]);
      tokens.push_back(example.labels[0]);
    }
  }
  return tokens;
}

}  // namespace weft::test
