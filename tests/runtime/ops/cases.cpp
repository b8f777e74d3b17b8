#include "tests/runtime/ops/cases.h"

#include "models/layers.h"
#include "runtime/graph/graph.h"
#include "runtime/ops/classifier.h"
#include "runtime/ops/decoder.h"
#include "runtime/ops/gradients.h"
#include "runtime/ops/scatter.h"
#include "runtime/ops/spatial.h"

namespace weft::test {
namespace {

OpCase unary(const char* name, const std::function<Tensor(Tensor)>& op) {
  return {name, [op](Draw& x) { return op(x.operand({x.a, x.b})); }};
}

// The second operand lacks one dimension of the first, and has one of its own.
OpCase binary(const char* name, const std::function<Tensor(Tensor, Tensor)>& op) {
  return {name, [op](Draw& x) {
            const Tensor first = x.operand({x.a, x.b});
            return op(first, x.operand({x.b, x.c}));
          }};
}

OpCase of_three_dimensions(const char* name, const std::function<Tensor(Draw&, Tensor)>& op) {
  return {name, [op](Draw& x) { return op(x, x.operand({x.a, x.b, x.c})); }};
}

OpCase stepped(OpCase op) {
  op.differentiable = false;
  return op;
}

OpCase in_bf16_too(OpCase op) {
  op.in_bf16 = true;
  return op;
}

Tensor image(Draw& x, int64_t window) {
  return x.ordered_operand(
      {{"e", x.number(1, 3)}, {"a", window + x.a.size}, {"b", window + x.b.size - 1}, x.c});
}

OpCase pooling(const char* name, Tensor (*op)(Tensor, Pooling, Where)) {
  return {name, [op](Draw& x) {
            const int64_t size = x.number(1, 3);
            return op(image(x, size), {size, x.number(0, 3), x.number(0, size / 2)}, {});
          }};
}

// [e, one to three of a, b and g, c], each axis at least `least` long.
Tensor volume(Draw& x, int axes, int64_t least, const Dim& channels) {
  Shape shape = {{"e", x.number(1, 2)}};
  for (int axis = 0; axis < axes; ++axis)
    shape.push_back({std::string(1, "abg"[axis]), least + x.number(0, 4)});
  return x.ordered_operand(shape + Shape{channels});
}

// With 0 `groups` there are several, of one channel and one filter each.
OpCase convolving(const char* name, int axes, int64_t dilation, int64_t groups, bool transposed) {
  return in_bf16_too(
      {name, [=](Draw& x) {
         Sliding how{{}, {}, {}, groups > 0 ? groups : x.number(2, 5)};
         std::vector<int64_t> extra;
         Shape window;
         for (int axis = 0; axis < axes; ++axis) {
           window.push_back({std::string(1, "uvw"[axis]), x.number(1, 3)});
           how.stride.push_back(x.number(1, 3));
           how.padding.push_back(x.number(0, 1));
           how.dilation.push_back(x.number(1, dilation));
           extra.push_back(x.number(0, how.stride.back() - 1));
         }
         const Dim channels{"c", groups > 0 ? x.number(1, 3) : 1};
         const Dim filters{"d", how.groups * (groups > 0 ? x.number(1, 3) : 1)};
         const Tensor filter = x.ordered_operand(window + Shape{channels, filters});
         if (transposed)
           return convolve_transposed(volume(x, axes, 3, filters), filter, how, extra);
         return convolve_nd(volume(x, axes, 2 * dilation + 1, {"c", channels.size * how.groups}),
                            filter, how);
       }});
}

OpCase pooling_volumes(const char* name, decltype(&max_pool_nd) op) {
  return in_bf16_too({name, [op](Draw& x) {
                        const int64_t size = x.number(1, 3);
                        const PoolWindow window{
                            {size}, {x.number(0, 3)}, {x.number(0, size / 2)}, x.number(0, 1) == 1};
                        return op(volume(x, x.number(0, 2) == 0 ? 1 : 3, size, x.c), window, {});
                      }});
}

// What reaches x through the gradient of a layer.
Tensor slopes_through(Draw& x, Tensor in, Tensor y) {
  return gradients(sum(tanh(y) * x.operand(y.shape()), y.shape().names()), {in})[0];
}

OpCase attending(const char* name, bool causal, float dropout) {
  return {name, [=](Draw& x) {
            const Dim keys{"e", causal ? x.b.size : x.number(1, 7)};
            const Tensor q = x.operand({x.a, x.b, x.c, x.d});
            const Tensor k = x.operand({x.a, keys, x.c, x.d});
            return attention(x.scope(), q, k, x.operand({x.a, keys, x.c, x.d}),
                             {"b", "e", "d", causal, dropout});
          }};
}

// Up to six query heads in groups, with a random choice of masks and a bias of random dimensions.
Tensor masked_attention(Draw& x, bool generating) {
  const Scope scope = x.scope();
  const Dim key_heads{"c", x.number(1, 3)}, heads{"c", key_heads.size * x.number(1, 4)};
  const Dim keys{"e", generating ? x.b.size + x.number(0, 5) : x.number(1, 9)};
  Attending how{"b", "e", "d", generating || x.number(0, 2) > 0, x.number(0, 3) == 0 ? 0.3F : 0};
  how.scale = 0.4F * static_cast<float>(x.number(0, 2));
  if (how.causal) how.window = x.number(0, 3);
  if (x.number(0, 1) == 0) how.lengths = x.indices({x.a}, keys.size + 2);
  if (x.number(0, 1) == 0) scope.set_positions(x.indices({x.a, x.b}, 4));
  if (generating) scope.graph().tracing.offset = x.indices({}, keys.size - x.b.size + 1);
  Shape of_bias;
  for (const Dim& dim : {x.a, heads, x.b, keys}) {
    if (x.number(0, dim == keys ? 3 : 1) > 0) of_bias.push_back(dim);
  }
  if (x.number(0, 2) > 0) how.bias = x.operand(of_bias);
  const Tensor q = x.operand({x.a, x.b, heads, x.d});
  const Tensor k = x.operand({x.a, keys, key_heads, x.d});
  return attention(scope, q, k, x.operand({x.a, keys, key_heads, x.d}), how);
}

// What reaches x and the gain through the gradient of an RMS norm.
Tensor rms_norm_slopes(Draw& x, Tensor t) {
  const Tensor gain = x.operand({x.b});
  const Tensor y = rms_norm(t, gain, 0.5F);
  const auto slopes = gradients(sum(y * x.operand(y.shape()), y.shape().names()), {t, gain});
  return slopes[0] + slopes[1];
}

OpCase product(const char* name, const Names& result) {
  return {name, [result](Draw& x) {
            const Tensor first = x.operand({x.a, x.b, x.c});
            return einsum(first, x.operand({x.a, x.c, x.d}), result);
          }};
}

// A head with a bias, and its loss. The weight has the classes first or last, as it happens.
Tensor classify(Draw& x, const Shape& rows, const Dim& width, const Dim& classes) {
  const Tensor in = x.operand(rows + Shape{width});
  const Tensor product = dot(in, x.operand({width, classes}), {width});
  const Tensor logits = product + x.operand({classes});
  return softmax_cross_entropy(logits, x.indices(rows, classes.size), classes);
}

}  // namespace

Tensor Draw::operand(const Shape& shape) {
  std::vector<Dim> dims(shape.begin(), shape.end());
  Shape shuffled;
  while (!dims.empty()) {
    const auto next = dims.begin() + number(0, std::ssize(dims) - 1);
    shuffled.push_back(*next);
    dims.erase(next);
  }
  return ordered_operand(shuffled);
}

Tensor Draw::ordered_operand(const Shape& shape) {
  const Scope own = scope_ / ("x" + std::to_string(parameters.size()));
  parameters.push_back(parameter(own, "value", shape, {Init::uniform(1)}));
  directions.push_back(random_uniform(own, shape) * 2 - 1);
  if (rounds_)
    return enter(scope(), cast(cast(parameters.back(), DType::bf16), parameters.back().type()));
  return enter(scope(), parameters.back() + directions.back() * nudge_);
}

Tensor Draw::indices(const Shape& shape, int64_t limit) {
  return cast(floor(random_uniform(scope_ / "indices", shape) * limit), DType::i32);
}

std::vector<OpCase> op_cases() {
  using T = Tensor;
  return {
      unary("neg", [](T x) { return -x; }),
      unary("abs", [](T x) { return abs(x); }),
      stepped(unary("sign", [](T x) { return sign(x) + floor(x * 3) + x; })),
      unary("square", square),
      unary("sqrt", [](T x) { return sqrt(x + 2); }),
      unary("rsqrt", [](T x) { return rsqrt(x + 2); }),
      unary("exp", [](T x) { return exp(x); }),
      unary("log", [](T x) { return log(x + 2); }),
      unary("sin", [](T x) { return sin(x) + 2 * cos(x); }),
      unary("erf", [](T x) { return erf(x); }),
      unary("tanh", [](T x) { return tanh(x); }),
      unary("sigmoid", sigmoid),
      unary("relu", relu),
      unary("leaky_relu", [](T x) { return leaky_relu(x, 0.2F); }),
      unary("elu", elu),
      unary("softplus", softplus),
      unary("silu", silu),
      unary("gelu", gelu),
      unary("gelu_tanh", gelu_tanh),
      stepped(unary("stop_gradient", [](T x) { return x * stop_gradient(x); })),
      stepped(unary("cast", [](T x) { return cast(cast(x * 9, DType::i32), DType::f32) * x; })),
      binary("add", [](T x, T y) { return x + y; }),
      binary("sub", [](T x, T y) { return x - y; }),
      binary("mul", [](T x, T y) { return x * y; }),
      binary("div", [](T x, T y) { return x / (y + 2); }),
      binary("pow", [](T x, T y) { return pow(x + 2, y); }),
      binary("maximum", [](T x, T y) { return maximum(x, y) + 2 * minimum(x, y); }),
      stepped(binary("compare",
                     [](T x, T y) {
                       return (less(x, y) + 2 * less_equal(x, 0) + 4 * greater(y, 0) +
                               8 * greater_equal(x, y) + 16 * equal(sign(x), sign(y)) +
                               32 * not_equal(sign(x), 1)) *
                              x;
                     })),
      binary("where", [](T x, T y) { return where(less(x, y), x * 3, y * 3); }),
      binary("partial sums", [](T x, T y) { return sum(x * y, {"b"}) + dot(x, y, {"b"}); }),
      binary("partial scalars",
             [](T x, T y) {
               return sum(x, {"a", "b"}) + sum(y, {"b", "c"}) + max(y, {"b", "c"});
             }),
      binary("sums of shared results",
             [](T x, T y) {
               const T first = tanh(x), second = tanh(y);
               return first * second + (sum(first, {"a", "b"}) + sum(second, {"b", "c"}));
             }),
      stepped(unary("maxima in bf16",
                    [](T x) {
                      const T rounded = stop_gradient(cast(x * 40, DType::bf16));
                      return x + argmax(rounded, "b") + max(rounded, {"a"}) +
                             log_sum_exp(rounded, "a");
                    })),
      product("matmul", {"b", "d"}),
      product("batched matmul", {"a", "b", "d"}),
      product("permuted matmul", {"d", "b", "a"}),
      product("matrix times vector", {"a", "b"}),
      product("outer product", {"d", "c", "b", "a"}),
      product("inner product", {}),
      {"linear",
       [](Draw& x) {
         const T in = x.ordered_operand({x.a, x.b});
         const T y = dot(in, x.ordered_operand({x.b, x.c}), {"b"});
         const T biased = y + x.operand({x.c});
         return relu(biased + x.ordered_operand({x.a, x.c}));
       }},
      of_three_dimensions("sum",
                          [](Draw&, T t) {
                            return sum(t, {"a", "c"});
                          }),
      of_three_dimensions("mean", [](Draw&, T t) { return mean(t, {"b"}); }),
      of_three_dimensions("max", [](Draw&, T t) { return max(t, {"a"}); }),
      of_three_dimensions("min",
                          [](Draw&, T t) {
                            return min(t, {"c", "b"});
                          }),
      of_three_dimensions("log_sum_exp", [](Draw&, T t) { return log_sum_exp(t, "b"); }),
      of_three_dimensions("softmax", [](Draw&, T t) { return softmax(t, "a"); }),
      stepped(of_three_dimensions("argmax",
                                  [](Draw& x, T t) { return one_hot(argmax(t, "b"), x.b) * t; })),
      of_three_dimensions("top_k",
                          [](Draw& x, T t) {
                            return top_k(t, "b", {"d", x.number(1, x.b.size)}).values;
                          }),
      of_three_dimensions("cumsum", [](Draw&, T t) { return cumsum(t, "b"); }),
      of_three_dimensions("cross_entropy",
                          [](Draw& x, T t) {
                            return softmax_cross_entropy(t, x.indices({x.a, x.b}, x.c.size), "c");
                          }),
      {"classifier",
       [](Draw& x) {
         return classify(x, {x.a, x.b}, x.c, x.d);
       }},
      // Its gradient depends on its own losses, so it cannot be found along with them.
      {"squared classifier", [](Draw& x) { return square(classify(x, {x.a}, x.c, x.d)); }},
      {"scored classifier",
       [](Draw& x) {
         const T in = x.operand({x.a, x.b, x.c});
         const T logits = dot(in, x.operand({x.c, x.d}), {"c"});
         const Scored scored = score(logits, x.indices({x.a, x.b}, x.d.size), "d", {});
         return stop_gradient(scored.losses + 10 * scored.predicted) + sum(in, {"c"});
       },
       false},
      {"wide classifier",
       [](Draw& x) {
         return classify(x, {{"a", 5}, {"b", 845}}, {"c", 16}, {"d", 4099});
       },
       false, true},
      of_three_dimensions("dropout", [](Draw& x, T t) { return dropout(x.scope(), t, 0.3F); }),
      of_three_dimensions("random",
                          [](Draw& x, T t) {
                            return t * random_normal(x.scope(), t.shape()) + range(x.scope(), x.b);
                          }),
      of_three_dimensions("rename",
                          [](Draw&, T t) { return square(rename(sum(t, {"c"}), "a", "d")); }),
      of_three_dimensions("transpose",
                          [](Draw&, T t) {
                            return transpose(t, {"c", "a", "b"});
                          }),
      of_three_dimensions("broadcast",
                          [](Draw& x, T t) {
                            return broadcast(t, {x.c, x.d, x.b, x.a});
                          }),
      of_three_dimensions("merge", [](Draw&, T t) { return square(merge(t, "c", "a", "d")); }),
      {"split",
       [](Draw& x) {
         return square(split(x.operand({{"a", x.b.size * x.c.size}, x.d}), "a", x.b, x.c));
       }},
      of_three_dimensions("slice",
                          [](Draw& x, T t) {
                            const int64_t begin = x.number(0, x.a.size - 1);
                            return slice(t, "a", begin, x.number(1, x.a.size - begin));
                          }),
      of_three_dimensions("pad",
                          [](Draw& x, T t) { return pad(t, "b", x.d.size, x.number(0, 3)); }),
      of_three_dimensions("shift", [](Draw& x, T t) { return shift(t, "a", x.number(-4, 4)) + t; }),
      of_three_dimensions("concat",
                          [](Draw& x, T t) {
                            return concat({t, x.operand({x.a, {"b", x.d.size}, x.c})}, "b");
                          }),
      of_three_dimensions("stack",
                          [](Draw& x, T t) {
                            return stack({t, x.operand(t.shape())}, "d", 1);
                          }),
      of_three_dimensions("unstack", [](Draw&, T t) { return square(unstack(t, "b").back()); }),
      of_three_dimensions(
          "embedding", [](Draw& x, T t) { return gather(t, x.indices({x.d}, x.b.size + 1), "b"); }),
      of_three_dimensions("gather",
                          [](Draw& x, T t) {
                            return gather(t, x.indices({x.d, x.a}, x.b.size), "b");
                          }),
      in_bf16_too(of_three_dimensions(
          "scatter_sum",
          [](Draw& x, T t) {
            return scatter_sum(t, x.indices({x.a, x.b}, x.d.size + 1), {"b"}, x.d);
          })),
      {"convolve",
       [](Draw& x) {
         const int64_t rows = x.number(1, 4);
         const int64_t cols = x.number(1, rows);
         const T in = image(x, rows);
         const T filter = x.ordered_operand({{"u", rows}, {"v", cols}, x.c, x.d});
         const T y = convolve(in, filter, {x.number(1, 3), x.number(0, cols - 1)});
         return y + x.operand({x.d});
       }},
      convolving("convolve a signal", 1, 1, 1, false),
      convolving("convolve a volume", 3, 1, 1, false),
      convolving("dilated", 2, 3, 1, false),
      convolving("grouped", 2, 2, 3, false),
      convolving("grouped in a volume", 3, 2, 2, false),
      convolving("depthwise", 2, 2, 0, false),
      convolving("transposed", 2, 1, 1, true),
      convolving("transposed in a volume", 3, 2, 1, true),
      convolving("transposed in groups", 1, 2, 2, true),
      {"convolve's second derivative",
       [](Draw& x) {
         const T in = volume(x, 2, 2, x.c);
         return slopes_through(x, in,
                               convolve(in, x.ordered_operand({{"u", 2}, {"v", 2}, x.c, x.d})));
       }},
      pooling_volumes("max_pool_nd", max_pool_nd),
      pooling_volumes("average_pool_nd", average_pool_nd),
      in_bf16_too(of_three_dimensions("upsample",
                                      [](Draw& x, T t) {
                                        return upsample(t, {"a", "c"}, x.number(1, 3));
                                      })),
      in_bf16_too(of_three_dimensions(
          "interpolate",
          [](Draw& x, T t) {
            return upsample(t, {"b", "a"}, x.number(1, 3), Interpolation::linear);
          })),
      in_bf16_too(of_three_dimensions("flip",
                                      [](Draw&, T t) {
                                        return flip(t, {"a", "c"}) + t / 2;
                                      })),
      pooling("max_pool", max_pool),
      pooling("average_pool", average_pool),
      of_three_dimensions("layer_norm",
                          [](Draw& x, T t) {
                            const T gain = x.operand({x.c});
                            return layer_norm(t, gain, x.operand({x.c}), 0.1F);
                          }),
      {"rotary",
       [](Draw& x) {
         const Rotary how{.theta = 9,
                          .factor = x.number(0, 1) == 0 ? 1.0 : 4.0,
                          .original_context = 16,
                          .position = "b",
                          .depth = "c"};
         return rotary(x.scope(), x.operand({x.a, x.b, {"c", 2 * x.c.size}}), how);
       }},
      of_three_dimensions("swiglu", [](Draw& x, T t) { return swiglu(t, x.operand(t.shape())); }),
      {"gather_in_shards",
       [](Draw& x) {
         const Tensor table = x.operand({{"c", 20 + x.c.size}, x.d});
         return gather_in_shards(table, x.indices({x.a, x.b}, 20), "c");
       }},
      of_three_dimensions("rms_norm",
                          [](Draw& x, T t) { return rms_norm(t, x.operand({x.b}), 0.1F); }),
      in_bf16_too({"batch_norm",
                   [](Draw& x) {
                     return batch_norm(x.scope(), x.operand({{"a", 4 + x.a.size}, x.b, x.c}), x.c);
                   }}),
      {"batch_norm's second derivative",
       [](Draw& x) {
         const T in = x.operand({{"a", 8 + x.a.size}, x.c});
         return slopes_through(x, in, batch_norm(x.scope(), in, x.c));
       }},
      attending("attention", false, 0),
      attending("causal attention", true, 0),
      attending("attention with dropout", true, 0.3F),
      {"masked attention", [](Draw& x) { return masked_attention(x, false); }},
      {"attention while generating", [](Draw& x) { return masked_attention(x, true); }},
      of_three_dimensions(
          "rms_norm with a frozen gain",
          [](Draw& x, T t) {
            return rms_norm(t, stop_gradient(range(x.scope(), x.b) * 0.3 + 1), 0.1F) + t;
          }),
      of_three_dimensions("rms_norm's second derivative", rms_norm_slopes),
  };
}

}  // namespace weft::test
