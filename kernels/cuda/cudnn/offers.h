// Which calls are offered to cuDNN, and in what pieces. This depends on the call alone, since the
// memory plan is made without a GPU.
#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "kernels/call.h"

namespace weft::kernels::cuda::cudnn {

// x, w and y, or their gradients.
inline std::array<View, 3> convolution_views(const Call& call) {
  const View &first = call.inputs[0], &second = call.inputs[1], &result = call.outputs[0];
  const Convolution::Pass pass = std::get<Convolution>(call.kernel).pass;
  if (pass == Convolution::Pass::forward) return {first, second, result};
  if (pass == Convolution::Pass::input_gradient) return {result, second, first};
  return {first, result, second};
}

// Of the paddings that give so many outputs, the nearest to symmetry, which more engines support.
inline int64_t padding_after(const Sweep& sweep, int64_t inputs, int64_t outputs) {
  const int64_t least = (outputs - 1) * sweep.stride + sweep.size - inputs - sweep.padding;
  return std::clamp(sweep.padding, least, least + sweep.stride - 1);
}

// cuDNN has no engine that sums bf16 into an f32 filter gradient. It gets f32 copies of the
// operands, which TF32 holds exactly.
inline bool widens(const Call& call) { return call.inputs[0].type != call.outputs[0].type; }

// What engines need to lay out one image's x and y anew, with channels in eights.
inline int64_t image_bytes(const Call& call) {
  const auto [x, w, y] = convolution_views(call);
  const auto padded = [](const Extents& e) { return e[1] * e[2] * ((e[3] + 7) / 8 * 8); };
  return (padded(x.extents) + padded(y.extents)) * size_of(call.outputs[0].type);
}

// The deterministic gradient of attention stores a head's scores in bf16, in tiles of 128.
inline int64_t score_bytes(const Call& call) {
  const auto tiles = [&](int input) { return (call.inputs[input].extents[2] + 127) / 128; };
  return std::get<Attention>(call.kernel).gradient ? tiles(0) * tiles(1) * 128 * 128 * 2 : 0;
}

// A call goes to cuDNN in pieces of so many images, or sequences and heads. That bounds its
// workspace, and lets a trial afford the very sizes that will run.
struct Cut {
  int64_t batch = 0;
  int64_t heads = 0;  // Zero for a convolution.
};

// Whether the view is cut with the batch. Filters and biases are not.
inline bool has_batch(const Call& call, const View& view) {
  const auto* convolution = std::get_if<Convolution>(&call.kernel);
  if (convolution == nullptr) return true;
  const bool writes_w = convolution->pass == Convolution::Pass::filter_gradient;
  return view.rank() == 4 && &view != (writes_w ? &call.outputs[0] : &call.inputs[1]);
}

inline Call piece_of(const Call& call, const Cut& cut, int64_t batch, int64_t head) {
  Call piece = call;
  for (std::vector<View>* views : {&piece.inputs, &piece.outputs}) {
    for (View& view : *views) {
      if (!has_batch(piece, view)) continue;
      view.offset += batch * view.strides[0] + head * view.strides[1];
      view.extents[0] = std::min(cut.batch, view.extents[0] - batch);
      if (cut.heads > 0) view.extents[1] = std::min(cut.heads, view.extents[1] - head);
    }
  }
  return piece;
}

// How many of `count` things a piece takes. Eights keep the next piece aligned.
inline int64_t how_many(int64_t count, int64_t bytes_each, int64_t limit) {
  const int64_t fit = limit / bytes_each;
  return fit >= count ? count : fit > 8 ? fit / 8 * 8 : fit;
}

inline Cut convolution_cut(const Call& call, const Convolution& convolution) {
  const auto [x, w, y] = convolution_views(call);
  const auto is_plain = [](const Sweep& sweep, int64_t inputs, int64_t outputs) {
    const auto [least, most] = std::minmax({sweep.padding, padding_after(sweep, inputs, outputs)});
    return least >= 0 && most < sweep.size;
  };
  if (!is_plain(convolution.rows, x.extents[1], y.extents[1]) ||
      !is_plain(convolution.cols, x.extents[2], y.extents[2])) {
    return {};
  }
  // The pieces of a filter gradient are added up in it.
  const bool sums = convolution.pass == Convolution::Pass::filter_gradient;
  if (sums ? w.type != DType::f32 : widens(call)) return {};
  return {how_many(x.extents[0], image_bytes(call), int64_t{128} << 20)};
}

inline Cut attention_cut(const Call& call, const Attention& attention) {
  constexpr int64_t kLimit = int64_t{256} << 20;
  const Extents& q = call.inputs[0].extents;
  const int64_t keys = call.inputs[1].extents[2];
  // cuDNN's dropout draws other bits, which would depend on the mesh.
  if (attention.dropout > 0 || attention.scale <= 0 || q[2] == 1 || keys == 1 || q[3] % 8 != 0) {
    return {};
  }
  const auto suits = [](const View& view) {
    if (view.rank() != 4) return true;
    for (int d = 0; d < 3; ++d) {
      if (view.extents[d] > 1 && (view.strides[d] == 0 || view.strides[d] % 8 != 0)) return false;
    }
    return view.type == DType::bf16;
  };
  if (!std::ranges::all_of(call.inputs, suits) || !std::ranges::all_of(call.outputs, suits)) {
    return {};
  }
  const int64_t head_bytes = std::max(score_bytes(call), 8 * (q[2] + keys) * q[3]);
  const int64_t heads = how_many(q[1], head_bytes, kLimit);
  if (heads == 0) return {};
  return {heads < q[1] ? 1 : how_many(q[0], heads * head_bytes, kLimit), heads};
}

// Nothing, unless cuDNN computes exactly this call and every piece of it starts on 16 bytes.
inline std::optional<Cut> offer_of(const Call& call) {
  const auto* convolution = std::get_if<Convolution>(&call.kernel);
  const auto* attention = std::get_if<Attention>(&call.kernel);
  if (convolution == nullptr && attention == nullptr) return std::nullopt;
  const auto all_views = [&](const auto& holds) {
    return std::ranges::all_of(call.inputs, holds) && std::ranges::all_of(call.outputs, holds);
  };
  if (!all_views([](const View& view) { return view.elements() > 0; })) return std::nullopt;
  const Cut cut = convolution != nullptr ? convolution_cut(call, *convolution)
                                         : attention_cut(call, *attention);
  const auto is_aligned = [&](const View& view) {
    int64_t starts = view.offset;
    if (has_batch(call, view)) {
      if (cut.batch < view.extents[0]) starts |= cut.batch * view.strides[0];
      if (cut.heads < view.extents[1]) starts |= cut.heads * view.strides[1];
    }
    return starts * size_of(view.type) % 16 == 0;
  };
  return cut.batch > 0 && all_views(is_aligned) ? std::optional(cut) : std::nullopt;
}

}  // namespace weft::kernels::cuda::cudnn
