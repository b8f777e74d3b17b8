// Chooses among weft's own kernels for attention. Those for the tensor cores are first compared
// with the plain ones on this very GPU, and give way if they differ.
#include "kernels/cuda/attention.h"

#include "kernels/cuda/libraries.h"
#include "kernels/cuda/trial.h"

namespace weft::kernels::cuda {
namespace {

using Preparer = void (*)(LaunchList&, const Step&);

// Both passes of a problem that has whole, masked and cut-off tiles.
std::vector<std::vector<float>> try_out(Libraries& libraries, Preparer preparer, int64_t depth,
                                        bool dropout) {
  constexpr int64_t kQueries = 72, kKeys = 137;
  Trial trial(libraries);
  const Extents of_queries = {1, 1, kQueries, depth}, of_keys = {1, 1, kKeys, depth};
  const View q = trial.random(DType::bf16, of_queries),
             dout = trial.random(DType::bf16, of_queries);
  const View k = trial.random(DType::bf16, of_keys), v = trial.random(DType::bf16, of_keys);
  const View out = trial.unwritten(DType::bf16, of_queries);
  const View log_sum_exp = trial.unwritten(DType::f32, {1, 1, kQueries});
  const View dq = trial.unwritten(DType::bf16, of_queries);
  const View dk = trial.unwritten(DType::bf16, of_keys), dv = trial.unwritten(DType::f32, of_keys);

  Attention attention{false, 0.25F, true, kKeys - kQueries, dropout ? 0.25F : 0};
  const auto run = [&](std::vector<View> inputs, std::vector<View> outputs) {
    if (dropout) {
      inputs.push_back(dense_view(kCounter, DType::i32, {1, 1, kQueries, kKeys}));
      inputs.push_back(trial.random(DType::i32, {}));
    }
    trial.run({attention, std::move(inputs), std::move(outputs)},
              [&](LaunchList& list, const Call& call) {
                for (const Step& step : steps_of(call, false).list) preparer(list, step);
              });
  };
  run({q, k, v}, {out, log_sum_exp});
  attention.gradient = true;
  run({q, k, v, out, log_sum_exp, dout}, {dq, dk, dv});
  return {trial.read(out), trial.read(log_sum_exp), trial.read(dq), trial.read(dk), trial.read(dv)};
}

}  // namespace

void prepare_attention(LaunchList& list, const Step& step) {
  const int depth = tensor_attention_depth(step.call);
  const bool dropout = std::get<Attention>(step.call.kernel).dropout > 0;
  const auto results_of = [&](Preparer preparer) {
    return [&, preparer] { return try_out(list.libraries, preparer, depth, dropout); };
  };
  const std::string name = "attention on the tensor cores (depth " + std::to_string(depth) +
                           (dropout ? ", with dropout)" : ")");
  if (depth > 0 && list.libraries.verdicts.agree(name, results_of(prepare_tensor_attention),
                                                 results_of(prepare_plain_attention), 0.02F)) {
    return prepare_tensor_attention(list, step);
  }
  prepare_plain_attention(list, step);
}

}  // namespace weft::kernels::cuda
