#include "kernels/cuda/cudnn/rehearsal.h"

#include <fmt/ranges.h>

#include <array>
#include <cstring>

#include "kernels/cuda/attention.h"
#include "kernels/cuda/libraries.h"
#include "kernels/operands.h"
#include "layouts/messages.h"

namespace weft::kernels::cuda::cudnn {
namespace {

using Results = std::vector<std::vector<float>>;

void prepare_with_cudnn(LaunchList& list, const Call& call) { prepare_steps(list, call, true); }

void prepare_plainly(LaunchList& list, const Call& call) {
  if (!std::holds_alternative<Attention>(call.kernel)) return prepare_steps(list, call, false);
  for (const Step& step : steps_of(call, false).list) prepare_plain_attention(list, step);
}

Results results_of(const LaunchList& list, Call call, void (*preparer)(LaunchList&, const Call&)) {
  Trial trial(list.libraries, list.tf32);
  const auto move = [](View& view, const View& memory) {
    view.buffer = memory.buffer;
    view.offset = 0;
  };
  for (View& view : call.inputs) {
    // The only integers are the lengths of sequences. With one key, dq would be rounding errors.
    const auto keys = static_cast<float>(view.type == DType::i32 ? call.inputs[1].extents[2] : 0);
    move(view, keys > 0 ? trial.random(view.type, {span_of(view)}, 2, keys + 1)
                        : trial.random(view.type, {span_of(view)}));
  }
  std::vector<View> written;
  for (View& view : call.outputs) {
    move(view, written.emplace_back(trial.unwritten(view.type, {span_of(view)})));
  }
  const auto* attention = std::get_if<Attention>(&call.kernel);
  if (attention != nullptr && attention->pass == Attention::Pass::gradient) {
    trial.run(forward_call_of(call), prepare_plainly);
  }
  trial.run(call, preparer);
  Results results(written.size());
  std::ranges::transform(written, results.begin(), [&](const View& v) { return trial.read(v); });
  return results;
}

bool have_same_bits(const std::vector<float>& a, const std::vector<float>& b) {
  return std::memcmp(a.data(), b.data(), a.size() * sizeof(float)) == 0;
}

}  // namespace

std::string name_of_piece(const Call& piece, bool tf32) {
  std::vector<std::string> views;
  for (const std::vector<View>* list : {&piece.inputs, &piece.outputs}) {
    for (const View& view : *list) {
      views.push_back(fmt::format("{} {}", name_of(view.type), fmt::join(view.extents, "x")));
      if (!view.is_dense()) views.back() += fmt::format(" by {}", fmt::join(view.strides, "/"));
    }
  }
  if (const auto* a = std::get_if<Attention>(&piece.kernel)) {
    return fmt::format("cuDNN's attention{} (scale {}{}{}; {})",
                       a->pass == Attention::Pass::gradient ? " gradient" : "", a->scale,
                       a->causal ? fmt::format(", causal from {}", a->first_query) : "",
                       a->window > 0 ? fmt::format(", window {}", a->window) : "", join(views));
  }
  constexpr std::array kPasses = {"convolution", "input gradient", "filter gradient"};
  const auto& c = std::get<Convolution>(piece.kernel);
  return fmt::format("cuDNN's {} (stride {}x{}, padding {}x{}{}; {})",
                     kPasses[static_cast<size_t>(c.pass)], c.rows.stride, c.cols.stride,
                     c.rows.padding, c.cols.padding, tf32 ? ", TF32" : "", join(views));
}

bool rehearse(const LaunchList& list, const Call& piece) {
  const auto twice = [&] {
    Results first = results_of(list, piece, prepare_with_cudnn);
    if (!std::ranges::equal(first, results_of(list, piece, prepare_with_cudnn), have_same_bits)) {
      fail("two runs gave different bits");
    }
    return first;
  };
  // That of true fp32 is too tight for TF32 to pass.
  const float tolerance = piece.inputs[0].type == DType::bf16 ? 0.02F : list.tf32 ? 5e-3F : 1e-4F;
  return list.libraries.verdicts.agree(
      name_of_piece(piece, list.tf32), twice,
      [&] { return results_of(list, piece, prepare_plainly); }, tolerance);
}

}  // namespace weft::kernels::cuda::cudnn
