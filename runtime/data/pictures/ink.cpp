// Separates ink from paper.
#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>

#include "runtime/data/pictures/figure.h"

namespace weft {
namespace {

constexpr int kTerms = 6;
constexpr float kFaintestInk = 0.04F;
constexpr float kStroke = 0.3F;  // Of the strongest ink.

using Terms = Eigen::Matrix<double, kTerms, 1>;

float median(std::vector<float> values) {
  std::nth_element(values.begin(), values.begin() + std::ssize(values) / 2, values.end());
  return values[values.size() / 2];
}

Terms terms_at(const ImageShape& shape, int64_t pixel) {
  const int64_t row = pixel / shape.cols;
  const double y = static_cast<double>(row) / static_cast<double>(shape.rows) - 0.5;
  const double x = static_cast<double>(pixel % shape.cols) / static_cast<double>(shape.cols) - 0.5;
  return {1, x, y, x * x, x * y, y * y};
}

// Subtracts the paper. That starts as the grey of the edge, and is then bent, as a quadratic
// surface, towards the pixels near it.
void subtract_paper(Picture& picture) {
  std::vector<float>& values = picture.values;
  const float edge = edge_grey(picture);
  for (float& value : values) value -= edge;
  const bool flat = std::count(values.begin(), values.end(), 0.0F) * 4 > std::ssize(values);
  for (int round = 0; round < 6 && !flat; ++round) {
    // Least squares, with a little damping for pictures that show hardly any paper.
    Eigen::Matrix<double, kTerms, kTerms> matrix = Terms::Constant(1e-2).asDiagonal();
    Terms right = Terms::Zero();
    for (int64_t pixel = 0; pixel < picture.pixels(); ++pixel) {
      if (std::abs(values[pixel]) > 0.08F) continue;
      const Terms terms = terms_at(picture.shape, pixel);
      matrix += terms * terms.transpose();
      right += terms * values[pixel];
    }
    const Terms bend = matrix.ldlt().solve(right);
    for (int64_t pixel = 0; pixel < picture.pixels(); ++pixel)
      values[pixel] -= static_cast<float>(bend.dot(terms_at(picture.shape, pixel)));
  }
}

// The sets of pixels that touch each other and have at least `threshold` of ink.
std::vector<std::vector<int64_t>> find_blots(const Picture& ink, float threshold) {
  const auto [rows, cols, channels] = ink.shape;
  std::vector<std::vector<int64_t>> blots;
  std::vector<bool> seen(ink.pixels());
  for (int64_t first = 0; first < ink.pixels(); ++first) {
    if (seen[first] || ink.values[first] < threshold) continue;
    seen[first] = true;
    std::vector<int64_t>& blot = blots.emplace_back(1, first);
    for (size_t i = 0; i < blot.size(); ++i) {
      for (int64_t neighbour = 0; neighbour < 9; ++neighbour) {
        const int64_t row = blot[i] / cols + neighbour / 3 - 1;
        const int64_t col = blot[i] % cols + neighbour % 3 - 1;
        const int64_t pixel = row * cols + col;
        if (row < 0 || row >= rows || col < 0 || col >= cols || seen[pixel] ||
            ink.values[pixel] < threshold)
          continue;
        seen[pixel] = true;
        blot.push_back(pixel);
      }
    }
  }
  return blots;
}

// Keeps the blots that have a fair part of the strong ink, with their soft edges.
void drop_specks(Picture& ink) {
  const std::vector<std::vector<int64_t>> blots = find_blots(ink, 0.02F);
  std::vector<int64_t> strong;
  strong.reserve(blots.size());
  for (const std::vector<int64_t>& blot : blots) {
    strong.push_back(std::count_if(blot.begin(), blot.end(),
                                   [&](int64_t pixel) { return ink.values[pixel] >= kStroke; }));
  }
  const int64_t most = strong.empty() ? 0 : *std::max_element(strong.begin(), strong.end());
  std::vector<float> kept(ink.values.size());
  for (size_t i = 0; i < blots.size(); ++i) {
    if (strong[i] * 12 < most) continue;
    for (const int64_t pixel : blots[i]) kept[pixel] = ink.values[pixel];
  }
  ink.values = std::move(kept);
}

}  // namespace

float edge_grey(const Picture& picture) {
  const auto [rows, cols, channels] = picture.shape;
  std::vector<float> edge(picture.values.begin(), picture.values.begin() + cols);
  edge.insert(edge.end(), picture.values.end() - cols, picture.values.end());
  for (int64_t row = 1; row + 1 < rows; ++row)
    edge.insert(edge.end(), {picture.values[row * cols], picture.values[row * cols + cols - 1]});
  return median(std::move(edge));
}

Picture find_ink(Picture grey) {
  subtract_paper(grey);
  std::vector<float>& values = grey.values;
  // Grain goes both ways, so the strong deviations say which way the ink goes.
  double skew = 0;
  for (const float value : values) skew += value * value * value;
  std::vector<float> sizes;
  for (float& value : values) {
    value = skew < 0 ? -value : value;
    if (value <= 0) sizes.push_back(-value);
  }
  const float strongest = *std::max_element(values.begin(), values.end());
  if (strongest < kFaintestInk) return {grey.shape, std::vector<float>(values.size())};

  const float grain = sizes.empty() ? 0 : std::min(5 * median(sizes), strongest / 2);
  // One black speck must not make a pencil's line look faint.
  std::vector<float> strokes;
  std::copy_if(values.begin(), values.end(), std::back_inserter(strokes),
               [&](float value) { return value > std::max(grain, strongest / 4); });
  std::sort(strokes.begin(), strokes.end());
  const float full = strokes[strokes.size() * 9 / 10];
  for (float& value : values) value = std::clamp((value - grain) / (full - grain), 0.0F, 1.0F);
  drop_specks(grey);
  return grey;
}

}  // namespace weft
