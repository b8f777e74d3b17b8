// The sizes that GPT-2 and BERT share.
#pragma once

#include <algorithm>

#include "layouts/messages.h"
#include "runtime/tasks/model.h"

namespace weft {

struct Transformer {
  explicit Transformer(const Sizes& sizes)
      : layers(sizes.count("layers")),
        context(sizes.count("context")),
        positions(sizes.count("positions", 0) == 0 ? context : sizes.count("positions")),
        embed(sizes.dim("embed")),
        heads(sizes.dim("heads")),
        head_dim{"head_dim", embed.size / heads.size},
        ff{"ff", sizes.count("ff", 0) == 0 ? 4 * embed.size : sizes.count("ff")},
        vocab(sizes.dim("vocab")),
        dropout(static_cast<float>(sizes.real("dropout"))),
        epsilon(static_cast<float>(sizes.real("epsilon"))) {
    constexpr int64_t kMostLayers = 4096;
    if (layers > kMostLayers) refuse("layers is {}, and the limit is {}", layers, kMostLayers);
    if (embed.size % heads.size != 0)
      refuse("embed ({}) must be a multiple of heads ({})", embed.size, heads.size);
    if (dropout >= 1) refuse("dropout is {}, and must be less than 1", dropout);
    if (context > positions)
      refuse("context is {}, but the model has only {} positions", context, positions);
  }

  int64_t layers;
  int64_t context;
  int64_t positions;  // Rows of the position table; the key's 0 means the context.
  Dim embed, heads, head_dim;
  Dim ff;  // The key's 0 means 4 * embed.
  Dim vocab;
  float dropout;
  float epsilon;
};

}  // namespace weft
