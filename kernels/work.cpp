#include "kernels/work.h"

#include <algorithm>

namespace weft::kernels {
namespace {

double flops_of(const Call& call) {
  const std::vector<View>& in = call.inputs;
  if (std::holds_alternative<Gemm>(call.kernel)) {
    return 2.0 * call.outputs[0].elements() * in[0].extents[2];
  }
  if (const auto* convolution = std::get_if<Convolution>(&call.kernel)) {
    using Pass = Convolution::Pass;
    const Pass pass = convolution->pass;
    const View& y =
        pass == Pass::forward ? call.outputs[0] : in[pass == Pass::input_gradient ? 0 : 1];
    const View& w = pass == Pass::filter_gradient ? call.outputs[0] : in[1];
    return 2.0 * y.elements() * w.extents[0] * w.extents[1] * w.extents[2];
  }
  if (const auto* attention = std::get_if<Attention>(&call.kernel)) {
    const double keys = attention->causal ? attention->first_query + (in[0].extents[2] + 1) / 2.0
                                          : static_cast<double>(in[1].extents[2]);
    return (attention->gradient ? 8.0 : 4.0) * in[0].elements() * keys;
  }
  return 0;
}

}  // namespace

double bytes_of(const View& view) {
  if (view.is_counter()) return 0;
  auto bytes = static_cast<double>(size_of(view.type));
  for (int d = 0; d < view.rank(); ++d) {
    if (view.strides[d] != 0 || view.extents[d] == 0) bytes *= static_cast<double>(view.extents[d]);
  }
  return bytes;
}

Work work_of(const Call& call) {
  Work work{.flops = flops_of(call)};
  for (const View& view : call.outputs) work.bytes += bytes_of(view);
  if (std::holds_alternative<Gather>(call.kernel))
    return {0, 2 * work.bytes + bytes_of(call.inputs[1])};
  for (const View& view : call.inputs) work.bytes += bytes_of(view);
  return work;
}

bool is_copy(const Call& call) {
  const auto* map = std::get_if<Map>(&call.kernel);
  if (map == nullptr) return false;
  return call.inputs.empty() ||
         (map->expr == identity_expr() && std::ranges::none_of(call.inputs, &View::is_counter) &&
          std::ranges::equal(call.inputs, call.outputs, {}, &View::type, &View::type));
}

}  // namespace weft::kernels
