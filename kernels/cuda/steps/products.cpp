#include "kernels/cuda/steps/products.h"

namespace weft::kernels::cuda {
namespace {

// Some of cuBLASLt's kernels put the batch on an axis of the grid that ends here.
constexpr int64_t kMaxBatch = 65535;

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

// Room for aligned matrices of `rows` and `cols` that lie like `view`, unless `view` is that
// already.
std::optional<View> take_padded(Steps& steps, const View& view, DType type, int64_t rows,
                                int64_t cols) {
  const bool by_rows = is_row_major(view);
  const int64_t batch = view.strides[0] == 0 ? 1 : view.extents[0];
  const int64_t starts =
      view.offset | view.strides[by_rows ? 1 : 2] | (batch > 1) * view.strides[0];
  if (rows == view.extents[1] && cols == view.extents[2] && starts % 8 == 0) return std::nullopt;
  View room = steps.scratch.take(type, {batch, rows, cols});
  if (!by_rows) room.strides = {rows * cols, 1, rows};
  return room;
}

// The padded copy of an operand, or the operand if it needs none. Only the padding of its summed
// dimension must be zeros, since any other goes into results that nothing reads.
View pad(Steps& steps, View operand, int64_t rows, int64_t cols, int summed) {
  const std::optional<View> room = take_padded(steps, operand, operand.type, rows, cols);
  if (!room) return operand;
  const int64_t batch = std::exchange(operand.extents[0], room->extents[0]);
  View inside = *room, beyond = *room, padded = *room;
  inside.extents = operand.extents;
  steps.copy(operand, inside);
  beyond.offset += operand.extents[summed] * beyond.strides[summed];
  beyond.extents[summed] -= operand.extents[summed];
  steps.add({Map{constant_expr(0)}, {}, {beyond}});
  if (padded.extents[0] == 1) padded.strides[0] = 0;
  padded.extents[0] = batch;
  return padded;
}

}  // namespace

Product product_of(const Call& gemm) {
  const auto& flags = std::get<Gemm>(gemm.kernel);
  Product product{gemm.inputs[0], gemm.inputs[1], gemm.outputs[0]};
  if (flags.bias) product.bias = gemm.inputs[2];
  if (flags.addend) product.addend = gemm.inputs.back();
  product.relu = flags.relu;
  return product;
}

Call call_of(const Product& product) {
  Call call{Gemm{product.bias.has_value(), product.addend.has_value(), product.relu},
            {product.a, product.b},
            {product.output}};
  if (product.bias) call.inputs.push_back(*product.bias);
  if (product.addend) call.inputs.push_back(*product.addend);
  return call;
}

Call epilogue_of(const View& sums, const Product& product) {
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
  if (const auto& bias = product.bias)
    add({bias->buffer, bias->type, bias->offset, sums.extents, {0, 0, 1}});
  if (product.addend) add(*product.addend);
  if (product.relu) apply({Fn::relu, {expr.results[0]}});
  return {Map{expr}, inputs, {product.output}};
}

bool is_row_major(const View& matrices) {
  const Extents& extents = matrices.extents;
  const Extents& strides = matrices.strides;
  return (extents[2] == 1 || strides[2] == 1) && (extents[1] == 1 || strides[1] >= extents[2]);
}

// NVIDIA recommends 32 MiB for Hopper. It mostly holds the partial products of a split
// contraction, so a small result needs less.
View take_cublas_workspace(Steps& steps, int64_t results) {
  return steps.scratch.take(DType::f32, {std::clamp<int64_t>(64 * results, 1 << 18, 1 << 23)});
}

void add_product(Steps& steps, const Product& product, const View& workspace) {
  const View& output = product.output;
  if (output.elements() == 0) return;
  if (product.a.extents[2] == 0) return steps.add(call_of(product));  // cuBLASLt takes no such.
  // cuBLASLt's kernels have faulted on a bias that does not start on 16 bytes.
  if (product.bias && product.bias->offset * size_of(product.bias->type) % 16 != 0) {
    add_product(steps, {product.a, product.b, output, std::nullopt, product.addend}, workspace);
    return steps.add(
        epilogue_of(output, {.output = output, .bias = product.bias, .relu = product.relu}));
  }
  for (int64_t first = 0; first < output.extents[0]; first += kMaxBatch) {
    const Call call =
        call_of(batches_of(product, first, std::min(kMaxBatch, output.extents[0] - first)));
    steps.list.push_back({Routine::cublas, call, work_of(call), workspace});
  }
}

// The fast tensor-core kernels need every line of a matrix to start and end on 16 bytes. So a large
// bf16 product works on padded copies of the operands that fall short. A classifier, whose
// vocabulary is the usual odd size, brings its own padding and needs none.
void add_gemm(Steps& steps, const Call& call) {
  Product product = product_of(call);
  const View workspace = take_cublas_workspace(steps, product.output.elements());
  const int64_t m = product.a.extents[1], k = product.a.extents[2], n = product.b.extents[2];
  if (product.a.type != DType::bf16 || std::min({m, n, k}) < 64 || m * n * k < 1 << 27)
    return add_product(steps, product, workspace);

  const bool a_by_rows = is_row_major(product.a);
  const int64_t padded_m = a_by_rows ? m : round_up(m, 8), padded_n = round_up(n, 8);
  const int64_t padded_k = a_by_rows || !is_row_major(product.b) ? round_up(k, 8) : k;
  product.a = pad(steps, product.a, padded_m, padded_k, 2);
  product.b = pad(steps, product.b, padded_k, padded_n, 1);
  const DType type = call.inputs.size() > 2 ? DType::f32 : product.output.type;
  std::optional<View> sums = take_padded(steps, product.output, type, padded_m, padded_n);
  if (!sums) return add_product(steps, product, workspace);
  add_product(steps, {product.a, product.b, *sums}, workspace);
  sums->extents = product.output.extents;
  steps.add(epilogue_of(*sums, product));
}

}  // namespace weft::kernels::cuda
