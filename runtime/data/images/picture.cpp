#include "runtime/data/images/picture.h"

#include "runtime/data/images/figure.h"
#include "runtime/data/images/resample.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

// A pen's line in a photo must still be a pixel wide.
constexpr int64_t kWorkingSide = 400;

}  // namespace

std::vector<float> load_picture(const std::filesystem::path& path, const ImageShape& shape,
                                bool dark_background, double figure_share) {
  const std::string bytes = read_whole_file(path, kMaxPictureBytes);
  if (!dark_background || shape.channels != 1) {
    std::vector<float> pixels(shape.rows * shape.cols * shape.channels);
    decode_to_shape(bytes, path.string(), shape, pixels);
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
