#include "kernels/cuda/steps/rows.h"

#include "kernels/cuda/nest.h"
#include "kernels/cuda/steps/scratch.h"

namespace weft::kernels::cuda {
namespace {

RowLayout with_team(int64_t width, int64_t turns_wanted, int64_t largest_team) {
  const int64_t packs = std::max<int64_t>(divide_up(width, kPack), 1);
  const int64_t turns = std::max(turns_wanted, divide_up(packs, largest_team));
  const int64_t team = round_up(divide_up(packs, turns), 32);
  return {width, team, divide_up(packs, team), std::max<int64_t>(kBlockThreads / team, 1)};
}

}  // namespace

RowLayout row_layout_of(const Call& call) {
  const int64_t rows = call.inputs[0].extents[0], width = call.inputs[0].extents[1];
  if (!std::holds_alternative<LayerNormGradient>(call.kernel)) {
    const bool normalizes = std::holds_alternative<LayerNorm>(call.kernel);
    RowLayout layout = with_team(width, 4, normalizes ? 512 : 1024);
    layout.held = normalizes && layout.turns <= 4;
    layout.blocks = divide_up(rows, layout.teams);
    return layout;
  }
  // A thread keeps three sums for each of its columns, so it has few columns and takes many rows.
  // The blocks are as many as run at once, since each leaves a share of those sums in memory.
  RowLayout layout = with_team(width, 1, 512);
  const int64_t threads = layout.team * layout.teams;
  layout.held = layout.turns <= 2;
  layout.at_once = layout.turns > 1 ? 1 : threads <= 192 ? 4 : 2;
  layout.resident = threads <= kBlockThreads ? 2 : 1;
  layout.blocks = std::clamp<int64_t>(divide_up(rows, 2 * layout.teams * layout.at_once), 1,
                                      layout.resident * kMultiprocessors);
  return layout;
}

PoolSums pool_sums_of(const View& dx) {
  const int64_t all = dx.extents[3], channels = std::min<int64_t>(all, kBlockThreads);
  const int64_t tiles = divide_up(all, channels);
  const int64_t turns = divide_up(dx.elements() / all, kBlockThreads / channels);
  return {channels, tiles, std::max<int64_t>(std::min(turns / 2, kBlocksToFill / tiles), 1)};
}

}  // namespace weft::kernels::cuda
