#include "runtime/data/images/resample.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "layouts/messages.h"
#include "runtime/data/images/image_table.h"

namespace weft {
namespace {

constexpr int64_t kMaxChosenSide = 256;
constexpr int64_t kSampledPictures = 64;
constexpr int64_t kSampledPixels = 50'000'000;

float grey_of(const float* pixel, int64_t colours) {
  if (colours == 1 || (pixel[0] == pixel[1] && pixel[1] == pixel[2])) return pixel[0];
  return 0.299F * pixel[0] + 0.587F * pixel[1] + 0.114F * pixel[2];
}

int64_t colours_of(const Picture& picture) { return picture.shape.channels >= 3 ? 3 : 1; }

bool has_colour(const Picture& picture) {
  for (size_t at = 0; colours_of(picture) == 3 && at < picture.values.size();
       at += picture.shape.channels) {
    const float* pixel = &picture.values[at];
    if (std::max(std::abs(pixel[0] - pixel[1]), std::abs(pixel[1] - pixel[2])) > 0.02F) return true;
  }
  return false;
}

// Resizes the middle dimension of [outer, from, inner].
std::vector<float> resize_axis(std::vector<float> in, int64_t outer, int64_t from, int64_t to,
                               int64_t inner) {
  if (from == to) return in;
  std::vector<float> out(outer * to * inner);
  const double scale = static_cast<double>(from) / static_cast<double>(to);
  const double reach = std::max(scale, 1.0);
  std::vector<float> weights;
  for (int64_t i = 0; i < to; ++i) {
    const double centre = (static_cast<double>(i) + 0.5) * scale - 0.5;
    const auto first = std::max<int64_t>(static_cast<int64_t>(std::ceil(centre - reach)), 0);
    const auto last = std::min<int64_t>(static_cast<int64_t>(std::floor(centre + reach)), from - 1);
    weights.clear();
    float total = 0;
    for (int64_t j = first; j <= last; ++j)
      total += weights.emplace_back(
          std::max(1 - std::abs(static_cast<double>(j) - centre) / reach, 0.0));
    for (int64_t o = 0; o < outer; ++o) {
      float* target = &out[(o * to + i) * inner];
      for (int64_t j = first; j <= last; ++j) {
        const float weight = weights[j - first] / total;
        const float* source = &in[(o * from + j) * inner];
        for (int64_t k = 0; k < inner; ++k) target[k] += weight * source[k];
      }
    }
  }
  return out;
}

}  // namespace

Picture flatten(Picture picture, float background, int64_t channels) {
  if (channels != 1 && channels != 3)
    refuse("a picture has 1 or 3 channels, but the model takes {}", channels);
  if (picture.shape.channels == channels) return picture;
  const int64_t colours = colours_of(picture);
  Picture out{{picture.shape.rows, picture.shape.cols, channels},
              std::vector<float>(picture.pixels() * channels)};
  for (int64_t i = 0; i < picture.pixels(); ++i) {
    const float* pixel = &picture.values[i * picture.shape.channels];
    const float alpha = picture.has_alpha() ? pixel[colours] : 1;
    for (int64_t c = 0; c < channels; ++c) {
      const float value = channels == colours ? pixel[c] : grey_of(pixel, colours);
      out.values[i * channels + c] = alpha * value + (1 - alpha) * background;
    }
  }
  return out;
}

float contrasting_background(const Picture& picture) {
  if (!picture.has_alpha()) return 1;
  const int64_t colours = colours_of(picture);
  double light = 0;
  double visible = 0;
  for (size_t at = 0; at < picture.values.size(); at += picture.shape.channels) {
    light += picture.values[at + colours] * grey_of(&picture.values[at], colours);
    visible += picture.values[at + colours];
  }
  // What covers most of the picture is itself the background, with clear corners or margins.
  const bool is_background = visible > 0.6 * static_cast<double>(picture.pixels());
  return (light > 0.5 * visible) == is_background ? 1 : 0;
}

Picture resize(Picture picture, int64_t rows, int64_t cols) {
  const ImageShape from = picture.shape;
  const int64_t channels = from.channels;
  std::vector<float>& values = picture.values;
  // Shrinking first keeps what lies between small, whatever the proportions.
  if (rows <= from.rows) {
    values = resize_axis(resize_axis(std::move(values), 1, from.rows, rows, from.cols * channels),
                         rows, from.cols, cols, channels);
  } else {
    values = resize_axis(resize_axis(std::move(values), from.rows, from.cols, cols, channels), 1,
                         from.rows, rows, cols * channels);
  }
  picture.shape = {rows, cols, channels};
  return picture;
}

void decode_to_shape(std::string_view bytes, const std::string& name, const ImageShape& shape,
                     std::span<float> pixels) {
  Picture picture = decode_picture(bytes, name, 2 * std::max(shape.rows, shape.cols));
  const float background = contrasting_background(picture);
  picture = resize(flatten(std::move(picture), background, shape.channels), shape.rows, shape.cols);
  std::copy(picture.values.begin(), picture.values.end(), pixels.begin());
}

ImageShape choose_shape(int64_t count, const std::function<Picture(int64_t)>& picture,
                        const ImageShape& hint, const std::string& name,
                        std::vector<std::string>& notes) {
  if (values_in(hint) > 0) return hint;
  std::map<std::pair<int64_t, int64_t>, int> sizes;
  bool colour = false;
  const int64_t samples = std::min(count, kSampledPictures);
  for (int64_t i = 0, pixels = 0; i < samples && pixels < kSampledPixels; ++i) {
    const Picture sample = picture(i * count / samples);
    ++sizes[{sample.shape.rows, sample.shape.cols}];
    colour = colour || has_colour(sample);
    pixels += sample.pixels();
  }
  const auto commonest =
      std::max_element(sizes.begin(), sizes.end(), [](const auto& a, const auto& b) {
        return a.second < b.second;
      })->first;
  const int64_t side = std::max({commonest.first, commonest.second, kMaxChosenSide});
  const auto choose = [&](int64_t hinted, int64_t size) {
    return hinted > 0 ? hinted : std::max<int64_t>(size * kMaxChosenSide / side, 1);
  };
  const ImageShape shape{choose(hint.rows, commonest.first), choose(hint.cols, commonest.second),
                         hint.channels > 0 ? hint.channels
                         : colour          ? 3
                                           : 1};
  if (sizes.size() > 1 || commonest != std::pair(shape.rows, shape.cols)) {
    notes.push_back(fmt::format("The pictures of {} are resized to {} rows and {} columns.", name,
                                shape.rows, shape.cols));
  }
  return shape;
}

}  // namespace weft
