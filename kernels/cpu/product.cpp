#include "kernels/cpu/product.h"

namespace weft::kernels::cpu {

int64_t multiply(const Loops& loops, const Tile& whole, int64_t rows) {
  // Lanes are a power of two, and a division would cost as much as a small tile's set-up.
  const int shift = __builtin_ctzll(loops.lanes);
  Tile tile = whole;
  // The lines to fetch are spread evenly over the rows.
  const float* const* fetch_end = whole.fetch + whole.fetches;
  const int64_t fetches_per_row = whole.fetches == 0 ? 0 : divide_up(whole.fetches, rows);
  for (int64_t col = 0; col < whole.columns; col += tile.columns) {
    // A tile of one vector is slow, so a slightly wider one takes it in.
    const int64_t left = (whole.columns - col + loops.lanes - 1) >> shift;
    const int64_t vectors = left <= loops.tile_vectors       ? left
                            : left == loops.best_vectors + 1 ? loops.best_vectors - 1
                                                             : loops.best_vectors;
    const int64_t height = loops.tile_rows[vectors - 1];
    tile.columns = std::min(vectors << shift, whole.columns - col);
    tile.b = whole.b + col;
    if (whole.bias != nullptr) tile.bias = whole.bias + col;
    for (int64_t row = 0, count = 0; row < rows; row += count) {
      // Two middling tiles are faster than a full one and a sliver.
      count = rows - row <= height ? rows - row : std::min(height, (rows - row + 1) / 2);
      tile.a_rows = whole.a_rows + row;
      tile.c = whole.c + row * whole.c_stride + col;
      if (whole.addend != nullptr) tile.addend = whole.addend + row * whole.c_stride + col;
      tile.fetches =
          std::min({fetches_per_row * count, fetch_end - tile.fetch, tile.depth / kStepsPerFetch});
      loops.tile[vectors - 1][count - 1](tile);
      tile.fetch += tile.fetches;
    }
  }
  return tile.fetch - whole.fetch;
}

}  // namespace weft::kernels::cpu
