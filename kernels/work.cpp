#include "kernels/work.h"

#include <algorithm>

namespace weft::kernels {
namespace {

// The sum of clamp(x, 0, keys) over the integers x up to `last`.
double sum_of_ramp(int64_t last, int64_t keys) {
  const auto rising = static_cast<double>(std::clamp<int64_t>(last, 0, keys));
  const auto level = static_cast<double>(std::max<int64_t>(last - keys, 0));
  return rising * (rising + 1) / 2 + level * static_cast<double>(keys);
}

// The share of the keys that some query sees.
double share_of_keys(const Call& call, const Attention& attention) {
  if (!attention.causal) return 1;
  const int64_t keys = call.inputs[1].extents[2];
  const int64_t end = std::min(keys, attention.first_query + call.inputs[0].extents[2]);
  const int64_t oldest = attention.window > 0 ? attention.first_query + 1 - attention.window : 0;
  return static_cast<double>(end - std::clamp<int64_t>(oldest, 0, end)) / static_cast<double>(keys);
}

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
    const int products = attention->pass == Attention::Pass::gradient ? 4 : 2;
    return 2.0 * products * static_cast<double>(in[0].extents[3]) * scores_of(call);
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

double scores_of(const Call& call) {
  const auto& attention = std::get<Attention>(call.kernel);
  const Extents& q = call.inputs[0].extents;
  const int64_t keys = call.inputs[1].extents[2];
  const auto heads = static_cast<double>(q[0] * q[1]);
  if (!attention.causal) return heads * static_cast<double>(q[2] * keys);
  // Over all queries, the keys that lie at least `distance` before a query's own.
  const auto before = [&](int64_t distance) {
    const int64_t first = attention.first_query - distance;
    return sum_of_ramp(first + q[2], keys) - sum_of_ramp(first, keys);
  };
  return heads * (before(0) - (attention.window > 0 ? before(attention.window) : 0));
}

Work work_of(const Call& call) {
  Work work{.flops = flops_of(call)};
  for (const View& view : call.outputs) work.bytes += bytes_of(view);
  if (std::holds_alternative<Gather>(call.kernel))
    return {0, 2 * work.bytes + bytes_of(call.inputs[1])};
  for (const View& view : call.inputs) work.bytes += bytes_of(view);
  if (const auto* attention = std::get_if<Attention>(&call.kernel)) {
    const double k_and_v = bytes_of(call.inputs[1]) + bytes_of(call.inputs[2]);
    work.bytes -= (1 - share_of_keys(call, *attention)) * k_and_v;
  }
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
