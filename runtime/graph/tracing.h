// What the code that calls a model tells the model's ops and layers, and what they hand back to it.
// The graph only carries this, and the compiler never reads it.
#pragma once

#include <map>
#include <string>

#include "runtime/graph/tensor.h"

namespace weft {

// The statistics of a logged tensor, in one micro-batch. A scalar has only the first
// two.
struct LoggedTensor {
  Tensor sum, count, squares, peak;
};

// The low-rank adapters of --lora. With a rank of 0 there are none.
struct Adapters {
  int64_t rank = 0;
  double alpha = 0;

  double scale() const { return alpha / static_cast<double>(rank); }
};

// The adapter of the linear layer "a.b" is "a.b.lora_A.weight" and then "a.b.lora_B.weight".
constexpr const char* kAdapterDown = "lora_A";
constexpr const char* kAdapterUp = "lora_B";
bool is_adapter(std::string_view variable);

struct Tracing {
  Tensor offset;  // See Scope for these four.
  Tensor positions;
  Tensor real_examples;
  Names frozen;
  Adapters adapters;
  int64_t most_tokens = INT64_MAX;  // While generating, no cache needs room for more.
  bool reads_source = false;        // While generating: whether this program runs the encoder.
  bool masked_documents = false;    // Whether attention has used `positions`.
  bool predicts_only = false;       // There may be no labels.
  double label_smoothing = 0;
  bool smoothed = false;  // Whether a loss has applied it.
  std::map<std::string, LoggedTensor> logged;
};

// Whether `name`, a scope's or a stored tensor's, is `scope` or lies within it. Both may be written
// with slashes or, as in PyTorch, with dots.
bool covers(std::string_view scope, std::string_view name);
bool any_covers(const Names& scopes, std::string_view name);

// "h.0.mlp" for "h/0/mlp".
std::string dotted(std::string path);

}  // namespace weft
