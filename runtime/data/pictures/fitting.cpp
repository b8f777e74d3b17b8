#include "runtime/data/pictures/fitting.h"

#include <algorithm>
#include <cmath>

#include "layouts/messages.h"
#include "runtime/data/pictures/resample.h"

namespace weft {

Fitting Fitting::of(const Sizes& sizes) {
  for (const char* key : {"fit_filter", "fit_crop", "fit_stretch"}) {
    if (!sizes.values().contains(key)) return {};
  }
  const int64_t number = sizes.count("fit_filter", 0);
  if (number == 1 || number > 3)
    refuse("fit_filter must be 0 for none, 2 for bilinear or 3 for bicubic");
  const double crop = sizes.real("fit_crop");
  if (crop < 0.1 || crop > 1) refuse("fit_crop is {}, and must be from 0.1 to 1", crop);
  const bool stretches = sizes.count("fit_stretch", 0) > 0;
  if (number == 0 && crop == 1 && stretches) return {};
  return {number == 3 ? ResizeFilter::bicubic : ResizeFilter::bilinear, crop, stretches};
}

int64_t Fitting::before_crop(int64_t kept) const {
  return static_cast<int64_t>(static_cast<double>(kept) / crop + 1e-6);
}

Picture fit(Picture picture, const ImageShape& shape, const Fitting& fitting) {
  const float background = contrasting_background(picture);
  picture = flatten(std::move(picture), background, shape.channels);
  if (!fitting) return resize(std::move(picture), shape.rows, shape.cols);
  const ImageShape from = picture.shape;
  int64_t rows = fitting.before_crop(shape.rows), cols = fitting.before_crop(shape.cols);
  if (!fitting.stretches && from.rows * cols > from.cols * rows) {
    rows = cols * from.rows / from.cols;
  } else if (!fitting.stretches) {
    cols = rows * from.cols / from.rows;
  }
  // Pillow goes along the rows first, and has bytes after each direction. Data that was scaled
  // beyond them stays as it is.
  const auto [least, most] = std::ranges::minmax(picture.values);
  const bool has_bytes = least >= 0 && most <= 1;
  const auto pass = [&](const PictureRegion& region, int64_t to_rows, int64_t to_cols) {
    picture = resize_region(std::move(picture), region, to_rows, to_cols, fitting.filter);
    for (float& value : picture.values) {
      if (has_bytes) value = std::round(std::clamp(value, 0.0F, 1.0F) * 255) / 255;
    }
  };
  // Of `size` pixels that become `resized`, the start and the length of those that are `kept`.
  const auto middle = [](int64_t size, int64_t resized, int64_t kept) {
    const double scale = static_cast<double>(size) / static_cast<double>(resized);
    const int64_t margin = (resized - kept) / 2;
    return std::pair(static_cast<double>(margin) * scale, static_cast<double>(kept) * scale);
  };
  const auto [left, width] = middle(from.cols, cols, shape.cols);
  const auto [top, height] = middle(from.rows, rows, shape.rows);
  if (from.cols != cols || cols != shape.cols)
    pass({0, left, static_cast<double>(from.rows), width}, from.rows, shape.cols);
  if (from.rows != rows || rows != shape.rows)
    pass({top, 0, height, static_cast<double>(shape.cols)}, shape.rows, shape.cols);
  return picture;
}

}  // namespace weft
