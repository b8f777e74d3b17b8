// The operations that models are made of. Each has a gradient and runs under any layout.
//
// Operands are matched by the names of their dimensions, never by position. Element-wise ops repeat
// an operand along the dimensions that it lacks.
#pragma once

#include <string>
#include <vector>

#include "runtime/graph/tensor.h"

namespace weft {

// A tensor or a number.
struct Operand {
  Operand(Tensor value, Where at = {}) : tensor(value), where(at) {}
  Operand(double value, Where at = {}) : number(static_cast<float>(value)), where(at) {}
  Tensor tensor;
  float number = 0;
  Where where;
};

// ---- Stored tensors. Asking for a name again gives the same one.

// Trained by the optimizer.
Tensor parameter(const Scope& scope, const std::string& name, const Shape& shape,
                 const Storage& storage, Where where = {});
// Kept from run to run, and changed only by `assign`.
Tensor state(const Scope& scope, const std::string& name, const Shape& shape, Init init = {},
             Where where = {});
void assign(Tensor stored, Tensor value, Where where = {});

// ---- Tensors from nothing.

// Given by the host before each run, as f32 or i32.
Tensor input(const Scope& scope, const std::string& name, const Shape& shape,
             DType type = DType::f32, Where where = {});
Tensor constant(const Scope& scope, const Shape& shape, float value, Where where = {});
// 0, 1, 2 ... as i32.
Tensor range(const Scope& scope, const Dim& dim, Where where = {});
// New at each step. The values depend on the seed and the scope, and not on the mesh.
Tensor random_uniform(const Scope& scope, const Shape& shape, Where where = {});
Tensor random_normal(const Scope& scope, const Shape& shape, Where where = {});

// ---- Element by element. A comparison gives 0 or 1.

Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
Tensor operator/(const Operand& a, const Operand& b);
Tensor operator-(Tensor x);
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);
Tensor pow(const Operand& base, const Operand& exponent);
Tensor equal(const Operand& a, const Operand& b);
Tensor not_equal(const Operand& a, const Operand& b);
Tensor less(const Operand& a, const Operand& b);
Tensor less_equal(const Operand& a, const Operand& b);
Tensor greater(const Operand& a, const Operand& b);
Tensor greater_equal(const Operand& a, const Operand& b);
Tensor where(const Operand& condition, const Operand& if_true, const Operand& if_false);

Tensor abs(Tensor x);
Tensor sign(Tensor x);
Tensor floor(Tensor x);
Tensor square(Tensor x);
Tensor sqrt(Tensor x);
Tensor rsqrt(Tensor x);
Tensor exp(Tensor x);
Tensor log(Tensor x);
Tensor sin(Tensor x);
Tensor cos(Tensor x);
Tensor erf(Tensor x);
Tensor tanh(Tensor x);
Tensor sigmoid(Tensor x);
Tensor relu(Tensor x);
Tensor leaky_relu(Tensor x, float slope = 0.01F);
Tensor elu(Tensor x);
Tensor softplus(Tensor x);
Tensor silu(Tensor x);
Tensor gelu(Tensor x);       // Exact, as in BERT.
Tensor gelu_tanh(Tensor x);  // GPT-2's approximation.
Tensor cast(Tensor x, DType type);
Tensor one_hot(Tensor index, const Dim& dim, Where where = {});
// Does nothing unless the scope is training.
Tensor dropout(const Scope& scope, Tensor x, float rate, Where where = {});

// ---- Products and reductions.

// Multiplies, and sums over every dimension that `result` does not name.
Tensor einsum(Tensor a, Tensor b, const Names& result, Where where = {});
// Multiplies, and sums over `over`. The result has a's other dimensions, then b's.
Tensor dot(Tensor a, Tensor b, const Names& over, Where where = {});

Tensor sum(Tensor x, const Names& over, Where where = {});
Tensor mean(Tensor x, const Names& over, Where where = {});
Tensor max(Tensor x, const Names& over, Where where = {});
Tensor min(Tensor x, const Names& over, Where where = {});
Tensor log_sum_exp(Tensor x, const std::string& over, Where where = {});
Tensor softmax(Tensor x, const std::string& over, Where where = {});
// The index of the first greatest element, as i32.
Tensor argmax(Tensor x, const std::string& over, Where where = {});
// The k.size greatest elements along `over`, greatest first, along the new dimension `k`.
struct TopK {
  Tensor values;
  Tensor indices;
};
TopK top_k(Tensor x, const std::string& over, const Dim& k, Where where = {});
// Includes the element itself.
Tensor cumsum(Tensor x, const std::string& along, Where where = {});
// -log softmax(logits)[label], for each of the i32 labels. A negative label is ignored, and gives
// 0. One that is too large gives NaN.
Tensor softmax_cross_entropy(Tensor logits, Tensor labels, const std::string& classes,
                             Where where = {});

// ---- Rearranging.

Tensor rename(Tensor x, const std::string& from, const std::string& to, Where where = {});
Tensor transpose(Tensor x, const Names& order, Where where = {});
Tensor stop_gradient(Tensor x);
// The same tensor, as the newest of `scope`, so that the next op on it is there too.
Tensor enter(const Scope& scope, Tensor x);
Tensor broadcast(Tensor x, const Shape& shape, Where where = {});
// Row-major, so `outer` and `inner` take the place of one dimension, and the other way round.
Tensor split(Tensor x, const std::string& dim, const Dim& outer, const Dim& inner,
             Where where = {});
Tensor merge(Tensor x, const std::string& outer, const std::string& inner, const std::string& into,
             Where where = {});
Tensor slice(Tensor x, const std::string& dim, int64_t begin, int64_t size, Where where = {});
// These two fill with zeros. A shift by 1 moves element i to i + 1.
Tensor pad(Tensor x, const std::string& dim, int64_t before, int64_t after, Where where = {});
Tensor shift(Tensor x, const std::string& dim, int64_t by, Where where = {});
Tensor concat(const std::vector<Tensor>& parts, const std::string& dim, Where where = {});
// The new dimension goes at `position`.
Tensor stack(const std::vector<Tensor>& parts, const std::string& dim, int position = 0,
             Where where = {});
std::vector<Tensor> unstack(Tensor x, const std::string& dim, Where where = {});
// Looks up each i32 index along `dim`; one that is out of range gives zeros. The result has the
// dimensions of `index`, then the table's others.
Tensor gather(Tensor table, Tensor index, const std::string& dim, Where where = {});

// ---- Images, which are [batch, rows, cols, channels] in that order, under any names. A dimension
// keeps its name when its size changes.

struct Stepping {
  int64_t stride = 1;
  int64_t padding = 0;  // On each side.
};
// The filter is [window rows, window cols, channels, filters].
Tensor convolve(Tensor image, Tensor filter, Stepping stepping = {}, Where where = {});

struct Pooling {
  int64_t size = 2;
  int64_t stride = 0;  // Zero for the size.
  int64_t padding = 0;
};
Tensor max_pool(Tensor image, Pooling pooling = {}, Where where = {});
// Padding counts as zeros.
Tensor average_pool(Tensor image, Pooling pooling = {}, Where where = {});

// ---- Normalization and attention.

// Over the dimensions of `gain`.
Tensor layer_norm(Tensor x, Tensor gain, Tensor bias, float epsilon = 1e-5F, Where where = {});
Tensor rms_norm(Tensor x, Tensor gain, float epsilon = 1e-6F, Where where = {});

struct Attending {
  std::string queries = "position";
  std::string keys = "key_position";
  std::string depth = "head_dim";
  bool causal = false;  // Query i sees keys up to i, or up to i + scope.offset() while generating.
  float dropout = 0;
  float scale = 0;      // Of the scores. Zero for 1 / sqrt(depth).
  int64_t window = 0;   // If given, a causal query sees only that many keys, its own included.
  Tensor lengths = {};  // Optional, i32 [batch]: the keys from there on are padding.
  Tensor bias = {};     // Optional: added to the scaled scores, with any of their dimensions.
};
// softmax(scale * q k + bias) v, shaped like q. For grouped queries, k and v have fewer of q's last
// dimension before those two, the heads: with g times as many, query head h uses key head h / g.
// A query that sees no key gives zeros.
Tensor attention(const Scope& scope, Tensor q, Tensor k, Tensor v, const Attending& how,
                 Where where = {});

}  // namespace weft
