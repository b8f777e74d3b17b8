// The innermost loops of the CPU kernels. simd/ writes them once over a vector type, and is
// compiled once for each instruction set; everything else in this folder is plain C++ that calls
// them.
//
// simd/ includes this file, so it holds data and declarations only: the linker would keep any one
// copy of an inline function, perhaps the one that this processor cannot run.
#pragma once

#include <cstdint>

#include "kernels/call.h"

namespace weft::kernels::cpu {

// The floats of the widest vector, and of a cache line.
constexpr int64_t kLine = 16;

// Element i is data[i & mask]. A scalar has the mask 0, and kScalarCopies copies of its value.
struct Operand {
  const float* data;
  int64_t mask;
};
constexpr int64_t kScalarCopies = 4 * kLine;

// The part of a matrix product that fits the registers:
//   c[i][j] = relu?(sum over k of a[a_rows[i] + a_steps[k]] * b[k][j] + bias[j] + addend[i][j])
// The two tables let `a` be a matrix, its transpose, or the windows of an image. The rows of `b`
// are read in whole vectors, and what lies past `columns` has no effect.
struct Tile {
  const float* a;
  const int64_t* a_rows;
  const int64_t* a_steps;
  const float* b;
  int64_t b_stride;
  float* c;
  int64_t c_stride;
  int64_t depth;
  int64_t columns;
  const float* bias;    // Or null.
  const float* addend;  // Or null. It has the stride of `c`.
  bool relu;
  // Cache lines to fetch meanwhile, one in every kStepsPerFetch steps at most.
  const float* const* fetch;
  int64_t fetches;
};
constexpr int kMaxTileRows = 8;
constexpr int kMaxTileVectors = 4;
constexpr int64_t kStepsPerFetch = 2;

// Where the rows of a sparse product go, and their epilogue, which is that of a Tile.
struct SparseOutput {
  float* c;
  const int64_t* rows;  // The offset of each row in `c` and in `addend`. Rows may overlap.
  int64_t columns;
  const float* bias;    // Or null.
  const float* addend;  // Or null.
  bool relu;
};

// A few steps of a product whose `a` has many zeros; only the marked elements are multiplied.
// `width` is the number of columns, rounded up to whole vectors.
constexpr int64_t kSparseDepth = 64;  // The bits of a word.
struct SparseTile {
  const float* a;           // [rows, kSparseDepth]
  const uint64_t* nonzero;  // Bit k of word i marks a[i][k].
  int64_t rows;
  const float* b;              // [kSparseDepth, width]
  float* sums;                 // [rows, width], carried from one tile of a product to the next.
  bool first;                  // Whether `sums` holds nothing yet.
  const SparseOutput* output;  // Null for all but the last tile.
  const float* const* fetch;   // Cache lines to fetch meanwhile.
  int64_t fetches;
};
constexpr int kMaxSparseVectors = 12;

// Rows of a matrix of f32 or bf16, `stride` elements apart, and two dense vectors.
struct MatrixVector {
  const void* matrix;
  int64_t stride, rows, width;
  const float* x;
  float* y;
};

// Winograd's transforms, each from one small square to another, for each of n channels. The
// squares are given row by row, as the address of each element's first channel.
enum class Transform : uint8_t {
  patch,    // 4 x 4 pixels of x -> 4 x 4 factors
  filter,   // 3 x 3 of w -> 4 x 4 factors
  slopes,   // 2 x 2 pixels of dy -> 4 x 4 factors
  pixels,   // 4 x 4 products -> 2 x 2 pixels of y, each added to what is in `addends`
  weights,  // 4 x 4 products -> 3 x 3 of dw, likewise
};
struct Squares {
  const float* from[16];
  float* to[16];
  const float* addends[9];
};

// One image of a Pool call. `large` is x or dx, and `small` is y or dy.
struct PoolImage {
  Pool pool;
  int64_t large_rows, large_cols, small_rows, small_cols, channels;
  float* large;
  float* small;
  int32_t* which;
};

// Rows of a LayerNorm call or of its gradient, which adds to `dgain`, `dbias` and `sums`. What the
// call lacks is null.
struct NormRows {
  int64_t rows, width;
  const float *x, *gain, *bias, *dy, *addend;
  float *y, *mean, *scale, *dx, *dgain, *dbias, *sums;
  float epsilon;
};

// Attention's scores for a few queries, as [keys, kQueryBlock], so that a softmax never has to
// look across a vector. Query i sees the keys in [starts[i], ends[i]).
constexpr int64_t kQueryBlock = 32;
struct Scores {
  float* values;
  int64_t keys, queries;
  const int32_t *starts, *ends;  // [kQueryBlock], from 0 to `keys`
  float scale;
  const float* bias;   // Like `values`, or null.
  const float* draws;  // Likewise, the uniform numbers of dropout.
  float dropout;
  float* log_sum_exp;  // [kQueryBlock]
};

struct Loops {
  const char* name;
  int64_t lanes;
  bool is_portable;

  // Indexed by Fn. `to` may be one of the operands. Meanwhile it fetches n floats from each of the
  // `runs` addresses in `fetch`.
  void (*apply[static_cast<int>(Fn::select) + 1])(float* to, const Operand* args, int64_t n,
                                                  const float* const* fetch, int64_t runs);
  // Indexed by Reduction.
  float (*fold[4])(const float* from, int64_t n);
  void (*uniform)(float* to, int64_t n, uint64_t key, uint64_t counter, uint64_t stride);
  // For neighbouring counters.
  void (*coarse_uniform)(float* to, int64_t n, uint64_t key, uint32_t step, uint64_t counter);

  void (*fill)(float* to, float value, int64_t n);
  // These three take `from` as [rows, cols]. The last writes [cols, rows].
  using Move = void (*)(float* to, int64_t to_stride, const float* from, int64_t from_stride,
                        int64_t rows, int64_t cols);
  Move copy, accumulate, transpose;
  // to[i] = base + offsets[i]
  void (*addresses)(const float** to, const float* base, const int64_t* offsets, int64_t n);
  float (*dot)(const float* a, const float* b, int64_t n);

  // tile[v - 1][r - 1] works on r rows of v vectors, for r up to tile_rows[v - 1].
  void (*tile[kMaxTileVectors][kMaxTileRows])(const Tile&);
  int64_t tile_rows[kMaxTileVectors];
  int64_t tile_vectors;  // The greatest v.
  int64_t best_vectors;  // The v that is fastest on wide matrices.

  // y[width] += x[rows] matrix, and y[rows] += matrix x[width]. The second of each is for bf16.
  void (*add_rows[2])(const MatrixVector&);
  void (*dot_rows[2])(const MatrixVector&);

  // For an `a` of [rows, kSparseDepth]: sets bit k of to[i] if k < depth and a[i][k] is not zero.
  void (*find_nonzero)(uint64_t* to, const float* a, int64_t rows, int64_t depth);
  // sparse_tile[v - 1] works on columns that take v vectors.
  void (*sparse_tile[kMaxSparseVectors])(const SparseTile&);
  int64_t sparse_vectors;  // The greatest v.
  int64_t sparse_steps;    // So many rows of the widest `b` fit the first-level cache.
  double least_zeros;      // The share of zeros in `a` from which skipping them pays.

  // Indexed by Transform.
  void (*transform[5])(const Squares&, int64_t n);

  void (*pool)(const PoolImage&);
  void (*layer_norm)(const NormRows&);
  void (*layer_norm_gradient)(const NormRows&);
  // Turns logits into `weight` times their softmax, and returns their log_sum_exp.
  float (*scaled_softmax)(float* logits, int64_t n, float weight);
  // Turns scores into weights after dropout, and writes log_sum_exp.
  void (*softmax)(const Scores&);
  // The same from log_sum_exp. It also turns `slopes` from the gradient of those weights into that
  // of the scaled scores, times `factor`. `shifts` holds each query's out . dout.
  void (*softmax_gradient)(const Scores&, float* slopes, const float* shifts, float factor);
  // to[i] = scale * query . keys[i], for `count` keys. The depth is a multiple of kLine.
  void (*dots)(float* to, const float* query, const float* keys, int64_t stride, int64_t count,
               int64_t depth, float scale);
};

namespace portable {
Loops make_loops();
}
namespace avx2 {
Loops make_loops();
}
namespace avx512 {
Loops make_loops();
}

}  // namespace weft::kernels::cpu
