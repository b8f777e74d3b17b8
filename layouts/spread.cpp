#include "layouts/spread.h"

namespace weft {

// Checkpoints on disk count on this way of cutting, which is also that of block_of().
std::vector<RankBox> pieces_in(const Box& whole, const std::vector<DimensionCut>& cuts,
                               int first_rank, const Box& wanted) {
  if (volume(intersect(whole, wanted)) == 0) return {};
  std::vector<RankBox> pieces = {{first_rank, whole}};
  for (const DimensionCut& cut : cuts) {
    std::vector<RankBox> finer;
    for (const RankBox& piece : pieces) {
      const Range range = piece.box[cut.dimension];
      const Range common = intersect(range, wanted[cut.dimension]);
      const int64_t length = ceil_div(range.size(), cut.axis.parts);
      for (int64_t part = (common.begin - range.begin) / length;
           range.begin + part * length < common.end; ++part) {
        const int64_t begin = range.begin + part * length;
        finer.push_back({piece.rank + static_cast<int>(part) * cut.axis.stride, piece.box});
        finer.back().box[cut.dimension] = {begin, std::min(begin + length, range.end)};
      }
    }
    pieces = std::move(finer);
  }
  return pieces;
}

}  // namespace weft
