// The scratch memory of each kernel of this back end, worked out on the host from sizes alone. A
// kernel lays out its scratch with the same function that sizes it, so the two cannot disagree.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "kernels/call.h"
#include "kernels/cuda/cudnn/offers.h"

namespace weft::kernels::cuda {

constexpr int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }
constexpr int64_t round_up(int64_t count, int64_t size) { return divide_up(count, size) * size; }

// Deals out a call's scratch buffer in pieces aligned as cuBLASLt's workspace must be.
class Scratch {
 public:
  explicit Scratch(const Call& call) : buffer_(call.scratch) {}

  View take(DType type, Extents extents) {
    View view = dense_view(buffer_, type, std::move(extents), used_ / size_of(type));
    used_ += round_up(view.elements() * size_of(type), 256);
    return view;
  }
  int64_t used() const { return used_; }

 private:
  int buffer_;
  int64_t used_ = 0;
};

// Room for the partial results of a reduction that is too long for one block.
inline View reduce_scratch(const Call& call, const Reduce& reduce, Scratch& scratch) {
  const size_t views = call.inputs.size() / reduce.segments;
  int64_t elements = 0;
  for (size_t i = 0; i < call.inputs.size(); i += views) elements += call.inputs[i].elements();
  if (reduce.segments > 1) {
    const int64_t blocks = std::min<int64_t>(divide_up(elements, 2048), 4096) + reduce.segments;
    return scratch.take(DType::f32, {blocks});
  }
  const int64_t outputs = call.outputs[0].elements();
  const int64_t partials = std::min<int64_t>(elements / 128, 1 << 18);
  return scratch.take(DType::f32, {partials < 2 * outputs ? 0 : partials});
}

// NVIDIA recommends 32 MiB for Hopper. It mostly holds the partial products of a split
// contraction, so a small result needs less.
inline View cublas_workspace(int64_t results, Scratch& scratch) {
  return scratch.take(DType::f32, {std::clamp<int64_t>(64 * results, 1 << 18, 1 << 23)});
}

// Whether the matrices [batch, rows, cols] lie row by row rather than column by column.
inline bool is_row_major(const View& matrices) {
  const Extents& extents = matrices.extents;
  const Extents& strides = matrices.strides;
  return (extents[2] == 1 || strides[2] == 1) && (extents[1] == 1 || strides[1] >= extents[2]);
}

// The fast tensor-core kernels need every line of a matrix to start and end on 16 bytes, and
// GPT-2's vocabulary is odd. So a large bf16 product works on padded copies of the operands that
// fall short.
struct GemmScratch {
  View workspace;
  std::optional<View> a, b, output;
};

inline GemmScratch gemm_scratch(const Call& call, Scratch& scratch) {
  const View& a = call.inputs[0];
  const View& b = call.inputs[1];
  const View& output = call.outputs[0];
  GemmScratch layout{cublas_workspace(output.elements(), scratch)};
  const int64_t m = a.extents[1], k = a.extents[2], n = b.extents[2];
  if (a.type != DType::bf16 || std::min({m, n, k}) < 64 || m * n * k < 1 << 27) return layout;

  const auto padded = [&](const View& view, DType type, int64_t rows,
                          int64_t cols) -> std::optional<View> {
    const bool by_rows = is_row_major(view);
    const int64_t batch = view.strides[0] == 0 ? 1 : view.extents[0];
    const int64_t starts =
        view.offset | view.strides[by_rows ? 1 : 2] | (batch > 1) * view.strides[0];
    if (rows == view.extents[1] && cols == view.extents[2] && starts % 8 == 0) return std::nullopt;
    View copy = scratch.take(type, {batch, rows, cols});
    if (!by_rows) copy.strides = {rows * cols, 1, rows};
    return copy;
  };
  const int64_t padded_m = is_row_major(a) ? m : round_up(m, 8);
  const int64_t padded_k = is_row_major(a) || !is_row_major(b) ? round_up(k, 8) : k;
  layout.a = padded(a, a.type, padded_m, padded_k);
  layout.b = padded(b, b.type, padded_k, round_up(n, 8));
  const bool adds_more = call.inputs.size() > 2;
  layout.output = padded(output, adds_more ? DType::f32 : output.type, padded_m, round_up(n, 8));
  return layout;
}

// A convolution is a product with the matrix of its patches, which has a line for each pixel of y.
// Only a band of that matrix exists at a time.
struct ConvolutionScratch {
  Extents x, w, y;
  int64_t band = 0;  // In rows of y, counted through all of its images.
  View patches;      // [band * y's cols, w's elements for one filter, rounded up]
  View workspace;
  std::optional<View> sums;  // Stands in for a bf16 result that the product cannot write itself.
};

inline ConvolutionScratch convolution_scratch(const Call& call, const Convolution& convolution,
                                              Scratch& scratch) {
  using Pass = Convolution::Pass;
  constexpr int64_t kBandElements = 1 << 24;
  const Pass pass = convolution.pass;
  const View& first = call.inputs[0];
  const View& result = call.outputs[0];
  const auto [x, w, y] = cudnn::convolution_views(call);
  ConvolutionScratch layout{x.extents, w.extents, y.extents};
  const int64_t pitch = round_up(layout.w[0] * layout.w[1] * layout.w[2], 8);
  const int64_t rows = layout.y[0] * layout.y[1];
  const int64_t fit = kBandElements / std::max<int64_t>(layout.y[2] * pitch, 1);
  layout.band = std::min(rows, std::max(fit, convolution.rows.size));
  const int64_t pixels = layout.band * layout.y[2];
  layout.patches =
      scratch.take(pass == Pass::input_gradient ? DType::f32 : first.type, {pixels, pitch});
  layout.workspace = cublas_workspace(result.elements(), scratch);
  if (result.type == DType::bf16) {
    if (pass == Pass::filter_gradient) layout.sums = scratch.take(DType::f32, result.extents);
    if (pass == Pass::forward && first.type == DType::f32) {
      layout.sums = scratch.take(DType::f32, {pixels, layout.y[3]});
    }
  }
  return layout;
}

// Each block's share of the gradients of gain and bias: [blocks, 2, width].
inline View layer_norm_scratch(const Call& call, Scratch& scratch) {
  const Extents& x = call.inputs[1].extents;
  return scratch.take(DType::f32, {std::min<int64_t>(divide_up(x[0], 16), 1024), 2, x[1]});
}

// For each query, the product of the output with its gradient.
inline View attention_scratch(const Call& call, Scratch& scratch) {
  return scratch.take(DType::f32, call.inputs[4].extents);
}

// For one piece of a call that is offered to cuDNN.
struct CudnnScratch {
  View workspace;
  View filters;               // w or dw as [f, window rows, window cols, c].
  std::vector<View> widened;  // The operands in f32, if cudnn::widens().
  View delta;                 // As attention_scratch().
};

inline CudnnScratch cudnn_scratch(const Call& piece, Scratch& scratch) {
  CudnnScratch layout;
  const Extents& first = piece.inputs[0].extents;
  int64_t bytes = 1 << 20;
  if (const auto* attention = std::get_if<Attention>(&piece.kernel)) {
    if (attention->gradient) layout.delta = attention_scratch(piece, scratch);
    bytes += first[0] * first[1] * cudnn::score_bytes(piece);
  } else {
    const View w = cudnn::convolution_views(piece)[1];
    const Extents& e = w.extents;
    layout.filters = scratch.take(w.type, {e[3], e[0], e[1], e[2]});
    for (int i = 0; i < 2 && cudnn::widens(piece); ++i) {
      layout.widened.push_back(scratch.take(DType::f32, piece.inputs[i].extents));
    }
    bytes += first[0] * cudnn::image_bytes(piece) + 2 * w.elements() * size_of(w.type);
  }
  layout.workspace = scratch.take(DType::f32, {divide_up(bytes, size_of(DType::f32))});
  return layout;
}

// Whether cuDNN or weft's own kernels run is known only on the GPU, so there is room for either.
inline int64_t scratch_bytes(const Call& call) {
  Scratch scratch(call);
  if (const auto* reduce = std::get_if<Reduce>(&call.kernel)) {
    reduce_scratch(call, *reduce, scratch);
  } else if (std::holds_alternative<Gemm>(call.kernel)) {
    gemm_scratch(call, scratch);
  } else if (const auto* convolution = std::get_if<Convolution>(&call.kernel)) {
    convolution_scratch(call, *convolution, scratch);
  } else if (std::holds_alternative<LayerNormGradient>(call.kernel)) {
    layer_norm_scratch(call, scratch);
  } else if (const auto* attention = std::get_if<Attention>(&call.kernel)) {
    if (attention->gradient) attention_scratch(call, scratch);
  }
  Scratch other(call);
  if (const auto cut = cudnn::offer_of(call))
    cudnn_scratch(cudnn::piece_of(call, *cut, 0, 0), other);
  return std::max(scratch.used(), other.used());
}

}  // namespace weft::kernels::cuda
