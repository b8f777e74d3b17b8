#include "runtime/data/pictures/resample.h"

#include <zimg.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "layouts/messages.h"

namespace weft {
namespace {

float grey_of(const float* pixel, int64_t colours) {
  if (colours == 1 || (pixel[0] == pixel[1] && pixel[1] == pixel[2])) return pixel[0];
  return 0.299F * pixel[0] + 0.587F * pixel[1] + 0.114F * pixel[2];
}

int64_t colours_of(const Picture& picture) { return picture.shape.channels >= 3 ? 3 : 1; }

// zimg wants a plane for each channel, whose rows start at multiples of 32 bytes.
class Plane {
 public:
  Plane(int64_t rows, int64_t cols) : stride_((cols + 7) / 8), blocks_(rows * stride_) {
    zimg_image_format_default(&format, ZIMG_API_VERSION);
    format.height = rows;
    format.width = cols;
    format.pixel_type = ZIMG_PIXEL_FLOAT;
  }
  float& at(int64_t row, int64_t col) { return blocks_[row * stride_ + col / 8].values[col % 8]; }
  template <class Buffer>
  Buffer buffer() {
    return {ZIMG_API_VERSION, {{blocks_.data(), stride_ * 32, ZIMG_BUFFER_MAX}}};
  }

  struct alignas(32) Block {
    float values[8];
  };
  zimg_image_format format;

 private:
  int64_t stride_;
  std::vector<Block> blocks_;
};

void check_zimg(bool worked) {
  if (worked) return;
  char message[256];
  zimg_get_last_error(message, sizeof message);
  refuse("a picture cannot be resized: {}", message);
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
  if (from.rows == rows && from.cols == cols) return picture;
  picture = resize_region(std::move(picture),
                          {0, 0, static_cast<double>(from.rows), static_cast<double>(from.cols)},
                          rows, cols, ResizeFilter::bilinear);
  for (float& value : picture.values) value = std::max(value, 0.0F);
  return picture;
}

Picture resize_region(Picture picture, const PictureRegion& region, int64_t rows, int64_t cols,
                      ResizeFilter filter) {
  const ImageShape from = picture.shape;
  Plane source(from.rows, from.cols);
  source.format.active_region = {region.left, region.top, region.width, region.height};
  Plane target(rows, cols);
  zimg_graph_builder_params options;
  zimg_graph_builder_params_default(&options, ZIMG_API_VERSION);
  options.resample_filter =
      filter == ResizeFilter::bicubic ? ZIMG_RESIZE_BICUBIC : ZIMG_RESIZE_BILINEAR;
  options.filter_param_a = 0;  // The cubic is Catmull and Rom's, as in Pillow.
  options.filter_param_b = 0.5;
  const std::unique_ptr<zimg_filter_graph, void (*)(zimg_filter_graph*)> graph(
      zimg_filter_graph_build(&source.format, &target.format, &options), zimg_filter_graph_free);
  size_t scratch_bytes = 0;
  check_zimg(graph && zimg_filter_graph_get_tmp_size(graph.get(), &scratch_bytes) == 0);
  std::vector<Plane::Block> scratch(scratch_bytes / sizeof(Plane::Block) + 1);
  const auto in = source.buffer<zimg_image_buffer_const>();
  const auto out = target.buffer<zimg_image_buffer>();

  Picture result{{rows, cols, from.channels}, std::vector<float>(rows * cols * from.channels)};
  for (int64_t c = 0; c < from.channels; ++c) {
    for (int64_t row = 0, at = c; row < from.rows; ++row) {
      for (int64_t col = 0; col < from.cols; ++col, at += from.channels)
        source.at(row, col) = picture.values[at];
    }
    check_zimg(zimg_filter_graph_process(graph.get(), &in, &out, scratch.data(), nullptr, nullptr,
                                         nullptr, nullptr) == 0);
    for (int64_t row = 0, at = c; row < rows; ++row) {
      for (int64_t col = 0; col < cols; ++col, at += from.channels)
        result.values[at] = target.at(row, col);
    }
  }
  return result;
}

void decode_to_shape(std::string_view bytes, const std::string& name, const ImageShape& shape,
                     const Fitting& fitting, std::span<float> pixels) {
  // Shrinking while decoding is quick, but a processor's result should be its own to the pixel.
  Picture picture =
      decode_picture(bytes, name, (fitting ? 8 : 2) * std::max(shape.rows, shape.cols));
  picture = fit(std::move(picture), shape, fitting);
  std::copy(picture.values.begin(), picture.values.end(), pixels.begin());
}

bool has_colour(const Picture& picture) {
  for (size_t at = 0; colours_of(picture) == 3 && at < picture.values.size();
       at += picture.shape.channels) {
    const float* pixel = &picture.values[at];
    if (std::max(std::abs(pixel[0] - pixel[1]), std::abs(pixel[1] - pixel[2])) > 0.02F) return true;
  }
  return false;
}

}  // namespace weft
