#include "runtime/data/images/augment.h"

#include <algorithm>

#include "kernels/random.h"

namespace weft {

void augment(std::span<float> pixels, const ImageShape& shape, const Names& kinds, uint64_t key) {
  const auto draw = [&](const char* kind, int number, int64_t most) {
    const auto drawn = static_cast<int64_t>(kernels::random_bits(key, number) % (most + 1));
    return std::ranges::count(kinds, kind) > 0 ? drawn : most / 2;
  };
  const int64_t down = draw("crop", 0, shape.rows / 8 * 2) - shape.rows / 8;
  const int64_t across = draw("crop", 1, shape.cols / 8 * 2) - shape.cols / 8;
  const bool flips = draw("flip", 2, 1) == 1;
  const std::vector<float> whole(pixels.begin(), pixels.end());
  std::ranges::fill(pixels, 0);
  for (int64_t row = std::max<int64_t>(-down, 0); row < std::min(shape.rows, shape.rows - down);
       ++row) {
    for (int64_t col = std::max<int64_t>(-across, 0);
         col < std::min(shape.cols, shape.cols - across); ++col) {
      std::copy_n(
          &whole[((row + down) * shape.cols + col + across) * shape.channels], shape.channels,
          &pixels[(row * shape.cols + (flips ? shape.cols - 1 - col : col)) * shape.channels]);
    }
  }
}

}  // namespace weft
