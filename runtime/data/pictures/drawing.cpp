#include "runtime/data/pictures/drawing.h"

#include <algorithm>

#include "runtime/data/pictures/figure.h"
#include "runtime/data/pictures/resample.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

// A pen's line in a photo must still be a pixel wide.
constexpr int64_t kWorkingSide = 400;

}  // namespace

Framing framing_of(const ImageShape& shape, int64_t count,
                   const std::function<void(int64_t, std::span<float>)>& read) {
  if (shape.channels != 1) return {};
  Picture image{shape, std::vector<float>(values_in(shape))};
  const int64_t samples = std::min<int64_t>(count, 33);
  std::vector<double> shares;
  for (int64_t sample = 0; sample < samples; ++sample) {
    read(sample * count / samples, image.values);
    if (edge_grey(image) > kBlack || edge_grey(image) < 0) continue;
    const Box box = figure_box(image);
    shares.push_back(
        std::max(static_cast<double>(box[0].size()) / static_cast<double>(shape.rows),
                 static_cast<double>(box[1].size()) / static_cast<double>(shape.cols)));
  }
  if (std::ssize(shares) * 4 <= samples * 3) return {};
  std::ranges::sort(shares);
  return {true, shares[shares.size() / 2] > 0 ? shares[shares.size() / 2] : 1};
}

std::vector<float> load_picture(const std::filesystem::path& path, const ImageShape& shape,
                                bool dark_background, double figure_share, const Fitting& fitting) {
  const std::string bytes = read_whole_file(path, kMaxPictureBytes);
  if (fitting || !dark_background || shape.channels != 1) {
    std::vector<float> pixels(shape.rows * shape.cols * shape.channels);
    decode_to_shape(bytes, path.string(), shape, fitting, pixels);
    return pixels;
  }
  Picture picture = decode_picture(bytes, path.string(), kWorkingSide);
  const float background = contrasting_background(picture);
  picture = flatten(std::move(picture), background, 1);
  // An image from the data set itself must get the answer that it gets in a test pass.
  if (picture.shape == shape && edge_grey(picture) <= kBlack) return picture.values;
  return frame_figure(find_ink(std::move(picture)), shape, figure_share).values;
}

}  // namespace weft
