#include "runtime/data/pictures/figure.h"

#include <algorithm>
#include <cmath>

#include "runtime/data/pictures/resample.h"

namespace weft {
namespace {

constexpr float kVisible = 0.15F;
// The width of a thin line in MNIST, as a part of the digit's height.
constexpr double kLineWidth = 0.1;

Picture crop(const Picture& picture, const Box& box, int64_t margin) {
  const ImageShape shape{box[0].size() + 2 * margin, box[1].size() + 2 * margin, 1};
  Picture out{shape, std::vector<float>(shape.rows * shape.cols)};
  for (int64_t row = 0; row < box[0].size(); ++row) {
    std::copy_n(&picture.values[(box[0].begin + row) * picture.shape.cols + box[1].begin],
                box[1].size(), &out.values[(margin + row) * shape.cols + margin]);
  }
  return out;
}

// A line's area is its width times its length, and its outline is twice its length.
double line_width(const Picture& ink) {
  const int64_t cols = ink.shape.cols;
  double area = 0;
  double outline = 1e-9;
  for (int64_t pixel = cols; pixel < ink.pixels(); ++pixel) {
    const float value = ink.values[pixel];
    area += value;
    outline += std::hypot(value - ink.values[pixel - 1], value - ink.values[pixel - cols]);
  }
  return 2 * area / outline;
}

// Grows the figure by one pixel. Taking the corners every other time makes a nearly round pen.
void widen(Picture& ink, bool corners) {
  const int64_t cols = ink.shape.cols;
  const std::vector<float> in = ink.values;
  for (int64_t at = cols + 1; at + cols + 1 < ink.pixels(); ++at) {
    float most = std::max({in[at], in[at - 1], in[at + 1], in[at - cols], in[at + cols]});
    if (corners)
      most = std::max(
          {most, in[at - cols - 1], in[at - cols + 1], in[at + cols - 1], in[at + cols + 1]});
    ink.values[at] = most;
  }
}

double fit_scale(const Box& box, double rows, double cols) {
  return std::min(rows / static_cast<double>(box[0].size()),
                  cols / static_cast<double>(box[1].size()));
}

Picture scaled(const Picture& ink, const Box& box, double scale) {
  const auto size = [&](Range range) {
    return std::max<int64_t>(std::llround(static_cast<double>(range.size()) * scale), 1);
  };
  return resize(crop(ink, box, 0), size(box[0]), size(box[1]));
}

}  // namespace

Box figure_box(const Picture& ink) {
  Box box = {{ink.shape.rows, 0}, {ink.shape.cols, 0}};
  for (int64_t pixel = 0; pixel < ink.pixels(); ++pixel) {
    if (ink.values[pixel] < kVisible) continue;
    const int64_t row = pixel / ink.shape.cols;
    const int64_t col = pixel % ink.shape.cols;
    box[0] = {std::min(box[0].begin, row), std::max(box[0].end, row + 1)};
    box[1] = {std::min(box[1].begin, col), std::max(box[1].end, col + 1)};
  }
  return box[0].empty() ? Box(2) : box;
}

Picture frame_figure(const Picture& ink, const ImageShape& shape, double share) {
  Picture out{shape, std::vector<float>(shape.rows * shape.cols)};
  Box box = figure_box(ink);
  if (box[0].empty()) return out;

  // Widening takes time in proportion to the cube of the size, so it is done at a moderate one.
  const double working = static_cast<double>(std::max({shape.rows, shape.cols, int64_t{256}}));
  const double width = line_width(crop(ink, box, 1));
  const double missing =
      kLineWidth * static_cast<double>(std::max(box[0].size(), box[1].size())) - width;
  Picture figure = crop(ink, box, 0);
  if (missing >= 1) {
    const double scale = fit_scale(box, working, working);
    const int64_t radius = std::llround(missing * scale / 2);
    figure = scaled(ink, box, scale);
    figure = crop(figure, {{0, figure.shape.rows}, {0, figure.shape.cols}}, radius + 2);
    for (int64_t i = 0; i < radius; ++i) widen(figure, i % 2 == 1);
  }
  const auto make_full = [&] {
    const float strongest = *std::max_element(figure.values.begin(), figure.values.end());
    for (float& value : figure.values) value /= strongest;
  };
  make_full();
  box = figure_box(figure);
  figure = scaled(figure, box,
                  fit_scale(box, share * static_cast<double>(shape.rows),
                            share * static_cast<double>(shape.cols)));
  make_full();

  double mass = 0;
  double row_moment = 0;
  double col_moment = 0;
  for (int64_t row = 0; row < figure.shape.rows; ++row) {
    for (int64_t col = 0; col < figure.shape.cols; ++col) {
      const double value = figure.values[row * figure.shape.cols + col];
      mass += value;
      row_moment += value * static_cast<double>(row);
      col_moment += value * static_cast<double>(col);
    }
  }
  const auto place = [&](int64_t frame, int64_t size, double moment) {
    return std::clamp<int64_t>(std::llround(static_cast<double>(frame) / 2 - moment / mass), 0,
                               frame - size);
  };
  const int64_t top = place(shape.rows, figure.shape.rows, row_moment);
  const int64_t left = place(shape.cols, figure.shape.cols, col_moment);
  for (int64_t row = 0; row < figure.shape.rows; ++row) {
    std::copy_n(&figure.values[row * figure.shape.cols], figure.shape.cols,
                &out.values[(top + row) * shape.cols + left]);
  }
  return out;
}

}  // namespace weft
