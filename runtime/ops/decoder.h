// Ops of Llama and its relatives. <weft/weft.h> leaves them out, so that programs with their
// own under these names still compile.
#pragma once

#include <string>

#include "runtime/graph/tensor.h"

namespace weft {

struct Rotary {
  double theta = 10000;  // Pair i turns by theta^(-2i / depth) at each position.
  // Llama 3's scaling for long contexts. Pairs that turn fewer than `low_turns` times within the
  // original context are slowed by `factor`, those that turn more than `high_turns` times stay, and
  // those between are blended.
  double factor = 1;
  double low_turns = 1;
  double high_turns = 4;
  double original_context = 8192;
  std::string position = "position";
  std::string depth = "head_dim";
};

// Rotary position embedding of queries or keys. As in transformers, element i of the depth is
// paired with element i + depth / 2. It follows scope.positions() and scope.offset().
Tensor rotary(const Scope& scope, Tensor x, const Rotary& how, Where where = {});

// gather(), for a large table of embeddings. Where FSDP would collect the table on every rank, and
// there are at most two indices for each row, each rank instead looks up all indices in its own
// columns. The results are then exchanged, which are much smaller than the table and its gradient.
Tensor gather_in_shards(Tensor table, Tensor index, const std::string& dim, Where where = {});

// silu(gate) * up, in one kernel for each direction.
Tensor swiglu(Tensor gate, Tensor up, Where where = {});

}  // namespace weft
