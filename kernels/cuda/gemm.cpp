// Gemm: pads what cuBLASLt would be slow on, and finishes what it cannot fuse.

#include <utility>

#include "kernels/cuda/libraries.h"
#include "layouts/text.h"

namespace weft::kernels::cuda {
namespace {

// Some of cuBLASLt's kernels put the batch on an axis of the grid that ends here.
constexpr int64_t kMaxBatch = 65535;

View spread(const View& bias, const View& over) {
  return {bias.buffer, bias.type, bias.offset, over.extents, {0, 0, 1}};
}

Product batches_of(Product product, int64_t first, int64_t count) {
  const auto cut = [&](View& view) {
    view.offset += first * view.strides[0];
    view.extents[0] = count;
  };
  cut(product.a);
  cut(product.b);
  cut(product.output);
  if (product.addend) cut(*product.addend);
  return product;
}

// The padded copy of `view`, repeated over the batch if `view` is; or `view`, if it needs none.
View pad(Plan& plan, const View& view, const std::optional<View>& room) {
  if (!room) return view;
  plan_resize(plan, view, *room);
  View padded = *room;
  if (padded.extents[0] == 1) padded.strides[0] = 0;
  padded.extents[0] = view.extents[0];
  return padded;
}

}  // namespace

void plan_epilogue(Plan& plan, const View& sums, const Product& product) {
  Expr expr = identity_expr();
  std::vector<View> inputs = {sums};
  const auto apply = [&](Term term) {
    expr.results[0] = static_cast<int>(expr.terms.size());
    expr.terms.push_back(term);
  };
  const auto add = [&](const View& view) {
    const int so_far = expr.results[0];
    apply({Fn::input, {static_cast<int>(inputs.size())}});
    apply({Fn::add, {so_far, expr.results[0]}});
    inputs.push_back(view);
  };
  if (product.bias) add(spread(*product.bias, sums));
  if (product.addend) add(*product.addend);
  if (product.relu) apply({Fn::relu, {expr.results[0]}});
  plan_call(plan, {Map{expr}, inputs, {product.output}});
}

void plan_product(Plan& plan, const Product& product, const View& workspace) {
  if (product.output.elements() == 0) return;
  const int64_t batch = product.output.extents[0];
  if (batch > kMaxBatch) {
    for (int64_t first = 0; first < batch; first += kMaxBatch) {
      plan_product(plan, batches_of(product, first, std::min(kMaxBatch, batch - first)), workspace);
    }
    return;
  }
  if (product.a.extents[2] == 0) return plan_plain_product(plan, product);
  const Cublas& cublas = plan.libraries.cublas;
  if (cublas.try_plan(plan, product, workspace)) return;

  // The bias goes in first, as an addend, so that a bf16 result is not rounded without it.
  const View& output = product.output;
  Plan bare{plan.libraries, plan.buffers, plan.tf32};
  if (product.bias) {
    plan_epilogue(bare, spread(*product.bias, output),
                  {.output = output, .addend = product.addend});
  }
  const std::optional<View> addend = product.bias ? output : product.addend;
  if (!cublas.try_plan(bare, {product.a, product.b, output, std::nullopt, addend}, workspace)) {
    if (!std::exchange(plan.libraries.warned_of_plain_product, true)) {
      fmt::print(
          stderr,
          "warning: cuBLASLt has no algorithm for a product of {} x {} by {} x {}, so a much "
          "slower kernel does it and any others like it.\n",
          output.extents[1], product.a.extents[2], product.a.extents[2], output.extents[2]);
    }
    return plan_plain_product(plan, product);
  }
  if (product.relu) plan_epilogue(bare, output, {.output = output, .relu = true});
  plan.launches.insert(plan.launches.end(), bare.launches.begin(), bare.launches.end());
}

void plan_kernel(Plan& plan, const Call& call, const Gemm& gemm) {
  Scratch scratch(call);
  const GemmScratch room = gemm_scratch(call, scratch);
  Product product{pad(plan, call.inputs[0], room.a), pad(plan, call.inputs[1], room.b),
                  call.outputs[0]};
  if (gemm.bias) product.bias = call.inputs[2];
  if (gemm.addend) product.addend = call.inputs.back();
  product.relu = gemm.relu;
  if (!room.output) return plan_product(plan, product, room.workspace);

  plan_product(plan, {product.a, product.b, *room.output}, room.workspace);
  View sums = *room.output;
  sums.extents = product.output.extents;
  plan_epilogue(plan, sums, product);
}

}  // namespace weft::kernels::cuda
