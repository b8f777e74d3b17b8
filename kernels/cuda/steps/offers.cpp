#include "kernels/cuda/steps/offers.h"

#include "kernels/cuda/steps/products.h"
#include "kernels/operands.h"

namespace weft::kernels::cuda::cudnn {
namespace {

constexpr int64_t kTile = 128;  // Of queries or keys, in cuDNN's attention.

// cuDNN has no engine that sums bf16 into an f32 filter gradient. It gets f32 copies of the
// operands, which TF32 holds exactly.
bool widens(const Call& call) { return call.inputs[0].type != call.outputs[0].type; }

// What engines need to lay out one image's x and y anew, with channels in eights.
int64_t image_bytes(const Call& call) {
  const auto [x, w, y] = convolution_views(call);
  const auto padded = [](const Extents& e) { return e[1] * e[2] * ((e[3] + 7) / 8 * 8); };
  return (padded(x.extents) + padded(y.extents)) * size_of(call.outputs[0].type);
}

bool is_gradient(const Call& call) {
  return std::get<Attention>(call.kernel).pass == Attention::Pass::gradient;
}

// The deterministic gradient of attention stores a head's scores in bf16, in whole tiles.
int64_t score_bytes(const Call& call) {
  const auto tiled = [&](int input) { return round_up(call.inputs[input].extents[2], kTile); };
  return is_gradient(call) ? tiled(0) * tiled(1) * 2 : 0;
}

// With grouped queries it also stores dk and dv for each query head, before it sums each group.
int64_t ungrouped_bytes(const Call& call) {
  const AttentionOperands views(call);
  if (!is_gradient(call) || views.group() == 1) return 0;
  return 2 * views.group() * views.k->elements() * size_of(DType::bf16);
}

// Whether the view is cut with the batch. Filters and a convolution's bias are not.
bool has_batch(const Call& call, const View& view) {
  const auto* convolution = std::get_if<Convolution>(&call.kernel);
  if (convolution == nullptr) return true;
  const bool writes_w = convolution->pass == Convolution::Pass::filter_gradient;
  return view.rank() == 4 && &view != (writes_w ? &call.outputs[0] : &call.inputs[1]);
}

// Narrows dimension `d` to the share that [first, first + count) is of `all`. A view may have fewer
// there: the key heads of so many query heads, or the one element of a mask that repeats.
void take_share(View& view, int d, int64_t first, int64_t count, int64_t all) {
  const int64_t each = all / view.extents[d];
  view.offset += first / each * view.strides[d];
  view.extents[d] = divide_up(std::min(count, all - first), each);
}

Call piece_of(const Call& call, const Cut& cut, int64_t batch, int64_t head) {
  const Extents& all = call.inputs[0].extents;
  Call piece = call;
  for (std::vector<View>* views : {&piece.inputs, &piece.outputs}) {
    for (View& view : *views) {
      if (!has_batch(piece, view)) continue;
      take_share(view, 0, batch, cut.batch, all[0]);
      if (cut.heads > 0 && view.rank() > 2) take_share(view, 1, head, cut.heads, all[1]);
    }
  }
  return piece;
}

// How many of `count` things a piece takes. Eights keep the next piece aligned.
int64_t how_many(int64_t count, int64_t bytes_each, int64_t limit) {
  const int64_t fit = limit / bytes_each;
  return fit >= count ? count : fit > 8 ? fit / 8 * 8 : fit;
}

Cut convolution_cut(const Call& call, const Convolution& convolution) {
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

// cuDNN takes one length for each sequence, but no range of keys for each query, and has no pass
// for the bias's gradient alone. weft does not count on its giving zeros for a query that sees
// nothing.
bool knows_masks(const Attention& attention, const AttentionOperands& views) {
  if (attention.pass == Attention::Pass::bias_gradient || attention.starts) return false;
  const int64_t queries = views.q->extents[2], keys = views.k->extents[2];
  if (attention.window > 0 && attention.first_query + queries - attention.window >= keys)
    return false;
  if (attention.window == 1) return false;  // dq is 0, so a trial would compare rounding errors.
  if (attention.ends && (views.ends->extents[1] > 1 || attention.window > 0)) return false;
  return !attention.bias || (views.bias->extents[2] == queries && attention.first_query == 0);
}

Cut attention_cut(const Call& call, const Attention& attention) {
  const Extents& q = call.inputs[0].extents;
  const int64_t keys = call.inputs[1].extents[2];
  // cuDNN's dropout draws other bits, which would depend on the mesh.
  if (attention.dropout > 0 || attention.scale <= 0 || q[2] == 1 || keys == 1 || q[3] % 8 != 0) {
    return {};
  }
  const AttentionOperands views(call);
  if (!knows_masks(attention, views)) return {};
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
  // A block takes a tile of keys, and under a causal mask their work is uneven. A dozen tiles for
  // each multiprocessor even that out, as far as the memory for their scores can be spared.
  const int64_t wanted =
      std::max(divide_up(1536, divide_up(keys, kTile)), views.group()) * head_bytes;
  const int64_t limit = std::clamp<int64_t>(wanted, 256 << 20, 1 << 30);
  // A piece has whole groups of heads.
  const int64_t group = views.group(), group_bytes = group * head_bytes;
  const int64_t heads = group * how_many(q[1] / group, group_bytes, limit);
  if (heads == 0) return {};
  return {heads < q[1] ? 1 : how_many(q[0], heads * head_bytes, limit), heads};
}

// w, as cuDNN orders it: [f, window rows, window cols, c].
View filters_first(const View& w) {
  const auto reordered = [](const Extents& e) { return Extents{e[3], e[0], e[1], e[2]}; };
  return {w.buffer, w.type, w.offset, reordered(w.extents), reordered(w.strides)};
}

// Gives cuDNN a length for the queries and for the keys of each sequence. An empty sequence gets
// one key, and zero_padding() later wipes what comes of that.
void add_lengths(Steps& steps, const AttentionOperands& views, const CudnnScratch& room) {
  const View& ends = *views.ends;
  const Expr expr{{{Fn::input},
                   {.fn = Fn::constant, .value = 1},
                   {.fn = Fn::constant, .value = static_cast<float>(views.k->extents[2])},
                   {.fn = Fn::constant, .value = static_cast<float>(views.q->extents[2])},
                   {Fn::max, {0, 1}},
                   {Fn::min, {4, 2}}},
                  {3, 5}};
  const View each{
      ends.buffer, ends.type, ends.offset, room.keys.extents, {repeating_stride(ends, 0)}};
  steps.add({Map{expr}, {each}, {room.queries, room.keys}});
}

// weft does not count on what cuDNN writes for padding. This zeroes a result's rows from the
// sequence's end on if they are keys, and else all of them where the sequence is empty.
void zero_padding(Steps& steps, const View& result, const View& ends, bool of_keys) {
  View end{ends.buffer, ends.type, ends.offset, result.extents, Extents(result.rank())};
  View row{kCounter, DType::i32, 0, result.extents, Extents(result.rank())};
  end.strides[0] = repeating_stride(ends, 0);
  row.strides[2] = of_keys ? 1 : 0;
  const Expr expr{{{Fn::input, {0}},
                   {Fn::input, {1}},
                   {Fn::input, {2}},
                   {Fn::less, {0, 1}},
                   {.fn = Fn::constant, .value = 0},
                   {Fn::select, {3, 2, 4}}},
                  {5}};
  steps.add({Map{expr}, {row, end, result}, {result}});
}

void add_attention(Steps& steps, const Call& piece) {
  const AttentionOperands views(piece);
  Scratch scratch(piece);
  if (views.ends != nullptr) add_lengths(steps, views, cudnn_scratch(piece, scratch));
  Work work = work_of(piece);
  if (is_gradient(
          piece)) {  // Each score is stored and read again, and so is each head's dk and dv.
    work.bytes +=
        2 * (scores_of(piece) * size_of(DType::bf16) + static_cast<double>(ungrouped_bytes(piece)));
  }
  steps.list.push_back({Routine::cudnn, piece, work});
  if (views.ends == nullptr) return;
  for (const View& result : piece.outputs) {
    zero_padding(steps, result, *views.ends, &result == views.dk || &result == views.dv);
  }
}

// The filters lie first in the scratch of every piece, so the first piece's copy serves all.
void add_convolution(Steps& steps, const Call& piece, bool first) {
  Scratch scratch(piece);
  const CudnnScratch room = cudnn_scratch(piece, scratch);
  const View w = filters_first(convolution_views(piece)[1]);
  const bool writes_w =
      std::get<Convolution>(piece.kernel).pass == Convolution::Pass::filter_gradient;
  if (!writes_w && first) steps.copy(w, room.filters);
  Call launched = piece;
  for (size_t i = 0; i < room.widened.size(); ++i) {
    steps.copy(piece.inputs[i], room.widened[i]);
    launched.inputs[i] = room.widened[i];
  }
  steps.list.push_back({Routine::cudnn, piece, work_of(launched)});
  if (!writes_w) return;
  steps.add(
      epilogue_of(room.filters, {.output = w, .addend = first ? std::nullopt : std::optional(w)}));
}

}  // namespace

std::array<View, 3> convolution_views(const Call& call) {
  const View &first = call.inputs[0], &second = call.inputs[1], &result = call.outputs[0];
  const Convolution::Pass pass = std::get<Convolution>(call.kernel).pass;
  if (pass == Convolution::Pass::forward) return {first, second, result};
  if (pass == Convolution::Pass::input_gradient) return {result, second, first};
  return {first, result, second};
}

int64_t padding_after(const Sweep& sweep, int64_t inputs, int64_t outputs) {
  const int64_t least = (outputs - 1) * sweep.stride + sweep.size - inputs - sweep.padding;
  return std::clamp(sweep.padding, least, least + sweep.stride - 1);
}

std::optional<Cut> offer_of(const Call& call) {
  const auto* convolution = std::get_if<Convolution>(&call.kernel);
  const auto* attention = std::get_if<Attention>(&call.kernel);
  if (convolution == nullptr && attention == nullptr) return std::nullopt;
  const auto all_views = [](const Call& of, const auto& holds) {
    return std::ranges::all_of(of.inputs, holds) && std::ranges::all_of(of.outputs, holds);
  };
  if (!all_views(call, [](const View& view) { return view.elements() > 0; })) return std::nullopt;
  const Cut cut = convolution != nullptr ? convolution_cut(call, *convolution)
                                         : attention_cut(call, *attention);
  if (cut.batch == 0) return std::nullopt;
  // If the first piece along each dimension and the one after it are aligned, all are.
  const Extents& all = call.inputs[0].extents;
  const auto is_aligned = [](const View& view) {
    return view.type == DType::i32 || view.offset * size_of(view.type) % 16 == 0;
  };
  const bool aligned =
      all_views(call, is_aligned) &&
      (cut.batch == all[0] || all_views(piece_of(call, cut, cut.batch, 0), is_aligned)) &&
      (cut.heads == 0 || cut.heads == all[1] ||
       all_views(piece_of(call, cut, 0, cut.heads), is_aligned));
  return aligned ? std::optional(cut) : std::nullopt;
}

std::vector<Call> pieces_of(const Call& call, const Cut& cut) {
  std::vector<Call> pieces;
  const Extents& all = call.inputs[0].extents;
  for (int64_t batch = 0; batch < all[0]; batch += cut.batch) {
    int64_t head = 0;
    do {
      pieces.push_back(piece_of(call, cut, batch, head));
      head += cut.heads;
    } while (head > 0 && head < all[1]);
  }
  return pieces;
}

CudnnScratch cudnn_scratch(const Call& piece, Scratch& scratch) {
  CudnnScratch layout;
  const Extents& first = piece.inputs[0].extents;
  int64_t bytes = 1 << 20;
  if (std::holds_alternative<Attention>(piece.kernel)) {
    if (is_gradient(piece)) layout.delta = scratch.take(DType::f32, piece.inputs[4].extents);
    if (std::get<Attention>(piece.kernel).ends) {
      layout.queries = scratch.take(DType::i32, {first[0]});
      layout.keys = scratch.take(DType::i32, {first[0]});
    }
    bytes += first[0] * first[1] * score_bytes(piece) + ungrouped_bytes(piece);
  } else {
    const View w = convolution_views(piece)[1];
    layout.filters = scratch.take(w.type, filters_first(w).extents);
    for (int i = 0; i < 2 && widens(piece); ++i) {
      layout.widened.push_back(scratch.take(DType::f32, piece.inputs[i].extents));
    }
    bytes += first[0] * image_bytes(piece) + 2 * w.elements() * size_of(w.type);
  }
  layout.workspace = scratch.take(DType::f32, {divide_up(bytes, size_of(DType::f32))});
  return layout;
}

void add_pieces(Steps& steps, const Call& call, const Cut& cut) {
  const std::vector<Call> pieces = pieces_of(call, cut);
  cudnn_scratch(pieces[0], steps.scratch);  // Each piece uses this same room.
  for (const Call& piece : pieces) {
    std::holds_alternative<Attention>(call.kernel)
        ? add_attention(steps, piece)
        : add_convolution(steps, piece, &piece == pieces.data());
  }
}

}  // namespace weft::kernels::cuda::cudnn
