#include "kernels/cuda/steps/steps.h"

#include "kernels/cuda/steps/instructions.h"
#include "kernels/cuda/steps/nests.h"
#include "kernels/cuda/steps/offers.h"
#include "kernels/cuda/steps/products.h"
#include "kernels/cuda/steps/rows.h"
#include "kernels/cuda/steps/sorting.h"

namespace weft::kernels::cuda {
namespace {

// Most kernels are one launch without scratch.
template <class Kernel>
void add_steps(Steps& steps, const Call& call, const Kernel& /*kernel*/) {
  steps.add(call);
}

void add_steps(Steps& steps, const Call& call, const Map& map) {
  if (map.segments == 1) return steps.add(call);
  for (Call& group : group_segments(call)) steps.add(std::move(group));
}

void add_reduction(Steps& steps, Call call) {
  const View shares = steps.scratch.take(DType::f32, {shares_of_reduction(call)});
  steps.add(std::move(call), shares);
}

// Segments that one launch cannot take together are summed in groups, and then the groups.
void add_steps(Steps& steps, const Call& call, const Reduce& reduce) {
  if (reduce.segments == 1) return add_reduction(steps, call);
  std::vector<Call> groups = group_segments(call);
  if (groups.size() == 1) return add_reduction(steps, std::move(groups[0]));
  const View sums = steps.scratch.take(DType::f32, {std::ssize(groups)});
  for (int64_t g = 0; g < std::ssize(groups); ++g) {
    groups[g].outputs = {dense_view(sums.buffer, sums.type, {}, sums.offset + g)};
    add_reduction(steps, std::move(groups[g]));
  }
  add_reduction(steps, {Reduce{identity_expr(), Reduction::sum, 1}, {sums}, call.outputs});
}

void add_steps(Steps& steps, const Call& call, const Gemm& /*gemm*/) { add_gemm(steps, call); }

void add_steps(Steps& steps, const Call& call, const Convolution& /*convolution*/) {
  add_patch_products(steps, call);
}

void add_steps(Steps& steps, const Call& call, const Pool& pool) {
  if (!pool.sums) return steps.add(call);
  const PoolSums layout = pool_sums_of(call.outputs[0]);
  steps.add(call, steps.scratch.take(DType::f32, {layout.tiles, layout.splits, layout.channels}));
}

void add_steps(Steps& steps, const Call& call, const LayerNormGradient& /*gradient*/) {
  const int64_t totals = std::ssize(call.outputs) - 1;
  const RowLayout layout = row_layout_of(call);
  steps.add(call,
            steps.scratch.take(DType::f32, {layout.blocks, totals, round_up(layout.width, 8)}));
}

void add_steps(Steps& steps, const Call& call, const ScatterAdd& /*scatter*/) {
  add_sorted_scatter(steps, call);
}

// Without atomics the gradient takes two launches, and each computes the scores again.
void add_steps(Steps& steps, const Call& call, const Attention& attention) {
  if (attention.pass == Attention::Pass::forward) return steps.add(call);
  if (attention.pass == Attention::Pass::bias_gradient) {
    Work work = work_of(call);
    work.instructions = instructions_of(call);
    return steps.list.push_back({Routine::bias_gradient, call, work});
  }
  const View deltas = steps.scratch.take(DType::f32, call.inputs[4].extents);
  const Work whole = work_of(call);
  const double dq = bytes_of(call.outputs[0]), out = bytes_of(call.inputs[3]);
  const double dk_and_dv = bytes_of(call.outputs[1]) + bytes_of(call.outputs[2]);
  const double bytes = whole.bytes + bytes_of(deltas), instructions = instructions_of(call);
  if (call.outputs[0].elements() > 0) {
    steps.list.push_back({Routine::query_gradient,
                          call,
                          {0.75 * whole.flops, bytes - dk_and_dv, instructions},
                          deltas});
  }
  steps.list.push_back(
      {Routine::key_gradient, call, {whole.flops, bytes - dq - out, instructions}, deltas});
}

}  // namespace

void Steps::add(Call call, View workspace) {
  if (std::ranges::all_of(call.outputs, [](const View& view) { return view.elements() == 0; }))
    return;
  Work work = work_of(call);
  work.bytes += 2 * bytes_of(workspace);
  work.instructions = instructions_of(call);
  list.push_back({Routine::own, std::move(call), work, std::move(workspace)});
}

Steps steps_of(const Call& call, bool with_cudnn) {
  Steps steps(call);
  if (const auto cut = with_cudnn ? cudnn::offer_of(call) : std::nullopt) {
    cudnn::add_pieces(steps, call, *cut);
  } else {
    std::visit([&](const auto& kernel) { add_steps(steps, call, kernel); }, call.kernel);
  }
  return steps;
}

int64_t scratch_bytes(const Call& call) {
  if (std::holds_alternative<Map>(call.kernel)) return 0;  // Most calls are, so this saves time.
  const int64_t own = steps_of(call, false).scratch.used();
  return cudnn::offer_of(call) ? std::max(own, steps_of(call, true).scratch.used()) : own;
}

}  // namespace weft::kernels::cuda
