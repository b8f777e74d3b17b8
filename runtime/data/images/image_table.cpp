#include "runtime/data/images/image_table.h"

#include <map>

#include "layouts/messages.h"
#include "runtime/data/class_names.h"
#include "runtime/data/pictures/resample.h"
#include "runtime/files/files.h"

namespace weft {

std::string to_string(const ImageShape& shape) {
  return fmt::format("{}x{}x{}", shape.rows, shape.cols, shape.channels);
}

void check_shape(const ImageShape& shape, const std::string& where) {
  const double values = static_cast<double>(shape.rows) * static_cast<double>(shape.cols) *
                        static_cast<double>(shape.channels);
  if (std::min({shape.rows, shape.cols, shape.channels}) < 1 || values > kMaxImageValues) {
    refuse("{}: an image of {} is not possible. An image has from 1 to {} values", where,
           to_string(shape), format_count(kMaxImageValues));
  }
}

ImageShape shape_of_row(int64_t values, const ImageShape& hint) {
  if (const int64_t area = hint.rows * hint.cols; area > 0 && values % area == 0) {
    const int64_t channels = values / area;
    if (channels == hint.channels || channels == 1 || channels == 3)
      return {hint.rows, hint.cols, channels};
  }
  for (const int64_t channels : {1, 3}) {
    const int64_t side =
        std::llround(std::sqrt(static_cast<double>(values) / static_cast<double>(channels)));
    if (side * side * channels == values) return {side, side, channels};
  }
  return {};
}

StoredShape interpret_dimensions(const std::vector<int64_t>& sizes, const ImageShape& hint,
                                 const std::string& where) {
  StoredShape stored;
  if (sizes.size() == 1) {
    stored.shape = shape_of_row(std::clamp<int64_t>(sizes[0], 0, kMaxImageValues), hint);
    if (stored.shape.rows == 0) stored.shape = {1, sizes[0], 1};
  } else if (sizes.size() == 2) {
    stored.shape = {sizes[0], sizes[1], 1};
  } else if (sizes.size() == 3) {
    const auto like_channels = [](int64_t size) { return size == 1 || size == 3; };
    stored.channels_first =
        !like_channels(sizes[2]) && (like_channels(sizes[0]) || sizes[0] < sizes[2]);
    stored.shape = stored.channels_first ? ImageShape{sizes[1], sizes[2], sizes[0]}
                                         : ImageShape{sizes[0], sizes[1], sizes[2]};
  } else {
    refuse("{}: an image has 1 to 3 dimensions, not {}", where, sizes.size());
  }
  check_shape(stored.shape, where);
  return stored;
}

int32_t to_label(double value) {
  return value >= 0 && value < kMaxClasses && value == std::floor(value)
             ? static_cast<int32_t>(value)
             : -1;
}

void refuse_label(const std::string& where, const std::string& label) {
  refuse("{}: the label is '{}', but a label is a whole number from 0 to {}", where,
         printable(label), format_count(kMaxClasses - 1));
}

void ImageTable::renumber(const Names& known, const std::string& name) {
  ClassNumbers numbers = number_classes(class_names, known, name);
  for (int32_t& label : labels) label = numbers.labels[label];
  class_names = std::move(numbers.names);
}

void ImageTable::choose_shape(const std::function<Picture(int64_t)>& picture,
                              const ImageShape& hint, const std::string& name, bool skips_bad) {
  decodes = true;
  shape = hint;
  if (values_in(hint) > 0) return check_shape(shape, name);
  constexpr int64_t kMaxChosenSide = 256;
  constexpr int64_t kSampledPictures = 64;
  constexpr int64_t kSampledPixels = 50'000'000;
  std::map<std::pair<int64_t, int64_t>, int> sizes;
  bool colour = false;
  const int64_t samples = std::min(size(), kSampledPictures);
  for (int64_t i = 0, pixels = 0; i < samples && pixels < kSampledPixels; ++i) {
    Picture sample;
    try {
      sample = picture(i * size() / samples);
    } catch (const InputError&) {
      if (skips_bad && (i + 1 < samples || !sizes.empty())) continue;
      throw;
    }
    ++sizes[{sample.shape.rows, sample.shape.cols}];
    colour = colour || has_colour(sample);
    pixels += sample.pixels();
  }
  const auto commonest =
      std::max_element(sizes.begin(), sizes.end(), [](const auto& a, const auto& b) {
        return a.second < b.second;
      })->first;
  const int64_t side = std::max({commonest.first, commonest.second, kMaxChosenSide});
  const auto choose = [&](int64_t hinted, int64_t found) {
    return hinted > 0 ? hinted : std::max<int64_t>(found * kMaxChosenSide / side, 1);
  };
  shape = {choose(hint.rows, commonest.first), choose(hint.cols, commonest.second),
           hint.channels > 0 ? hint.channels
           : colour          ? 3
                             : 1};
  if (sizes.size() > 1 || commonest != std::pair(shape.rows, shape.cols)) {
    notes.push_back(fmt::format("The pictures of {} are resized to {} rows and {} columns.", name,
                                shape.rows, shape.cols));
  }
  check_shape(shape, name);
}

float PixelRange::divisor(const std::string& name, std::vector<std::string>& notes) const {
  // Standardized pixels reach a few deviations; unscaled ones reach far more.
  if (!fractions_ || largest_ > 8) return 255;
  notes.push_back(
      fmt::format("The pixels of {} are scaled already, so they are not divided by 255.", name));
  return 1;
}

void MemoryTable::finish(const std::string& name, const StoredShape& stored) {
  stored_ = stored;
  shape = stored.shape;
  PixelRange range;
  for (const float value : floats_) range.add(value);
  divisor = range.divisor(name, notes);
  digest = hash_bytes(floats_.empty() ? bytes_of(bytes_) : bytes_of(floats_));
}

void MemoryTable::read(int64_t index, std::span<float> pixels) const {
  if (floats_.empty()) {
    scale_pixels(&bytes_[index * pixels.size()], stored_, divisor, pixels);
  } else {
    scale_pixels(&floats_[index * pixels.size()], stored_, divisor, pixels);
  }
}

}  // namespace weft
