// Chooses among weft's own kernels for attention. Those for the tensor cores are first compared
// with the plain ones on this very GPU, and give way if they differ.
#include "kernels/cuda/attention.h"

#include "kernels/cuda/libraries.h"
#include "kernels/cuda/trial.h"
#include "kernels/operands.h"

namespace weft::kernels::cuda {
namespace {

using Preparer = void (*)(LaunchList&, const Step&);

// Both passes of a problem that has whole, masked and cut-off tiles, for the kernels that `like`
// would run.
std::vector<std::vector<float>> try_out(Libraries& libraries, Preparer preparer, int64_t depth,
                                        const Attention& like, bool grouped) {
  constexpr int64_t kQueries = 72, kKeys = 137;
  Trial trial(libraries);
  const int64_t heads = grouped ? 2 : 1;
  const Extents of_queries = {1, heads, kQueries, depth}, of_keys = {1, 1, kKeys, depth};
  const Extents of_scores = {1, heads, kQueries, kKeys};
  const View q = trial.random(DType::bf16, of_queries),
             dout = trial.random(DType::bf16, of_queries);
  const View k = trial.random(DType::bf16, of_keys), v = trial.random(DType::bf16, of_keys);
  const View out = trial.unwritten(DType::bf16, of_queries);
  const View log_sum_exp = trial.unwritten(DType::f32, {1, heads, kQueries});
  const View dq = trial.unwritten(DType::bf16, of_queries);
  const View dk = trial.unwritten(DType::bf16, of_keys), dv = trial.unwritten(DType::f32, of_keys);

  Attention attention{Attention::Pass::gradient, 0.25F, true, kKeys - kQueries};
  std::vector<View> inputs = {q, k, v, out, log_sum_exp, dout};
  if (has_masks(like)) {
    attention.window = 120;
    attention.starts = true;
    attention.bias = like.bias;
    inputs.push_back(trial.random(DType::i32, {1, kQueries}, -40, 20));
    if (like.bias) inputs.push_back(trial.random(DType::f32, of_scores));
  }
  if (like.dropout > 0) {
    attention.dropout = 0.25F;
    inputs.push_back(dense_view(kCounter, DType::i32, of_scores));
    inputs.push_back(trial.random(DType::i32, {}));
  }
  const Call gradient{attention, std::move(inputs), {dq, dk, dv}};
  for (const Call& pass : {forward_call_of(gradient), gradient}) {
    trial.run(pass, [&](LaunchList& list, const Call& call) {
      for (const Step& step : steps_of(call, false).list) preparer(list, step);
    });
  }
  return {trial.read(out), trial.read(log_sum_exp), trial.read(dq), trial.read(dk), trial.read(dv)};
}

}  // namespace

void prepare_attention(LaunchList& list, const Step& step) {
  const int depth = tensor_attention_depth(step.call);
  const auto& attention = std::get<Attention>(step.call.kernel);
  const bool grouped = AttentionOperands(step.call).group() > 1;
  const auto results_of = [&](Preparer preparer) {
    return [&, preparer] { return try_out(list.libraries, preparer, depth, attention, grouped); };
  };
  const std::string name = "attention on the tensor cores (depth " + std::to_string(depth) +
                           (grouped ? ", grouped" : "") +
                           (attention.bias         ? ", with a bias"
                            : has_masks(attention) ? ", with masks"
                                                   : "") +
                           (attention.dropout > 0 ? ", with dropout)" : ")");
  if (depth > 0 && list.libraries.verdicts.agree(name, results_of(prepare_tensor_attention),
                                                 results_of(prepare_plain_attention), 0.02F)) {
    return prepare_tensor_attention(list, step);
  }
  prepare_plain_attention(list, step);
}

}  // namespace weft::kernels::cuda
