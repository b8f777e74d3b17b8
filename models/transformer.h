// The sizes that the transformers share.
#pragma once

#include <algorithm>

#include "layouts/messages.h"
#include "runtime/data/optional_key.h"
#include "runtime/ops/ops.h"
#include "runtime/tasks/model.h"

namespace weft {

// The values of the key `activation`.
enum class Nonlinearity : uint8_t { gelu_tanh, gelu, relu, silu };

// How config.json spells the keys `activation` and `tied`.
inline std::map<std::string, std::vector<Names>> transformer_words() {
  return {{"activation",
           {{R"("gelu_new")", R"("gelu_pytorch_tanh")", R"("gelu_python_tanh")", R"("gelu_fast")",
             R"("gelu_accurate")"},
            {R"("gelu")", R"("gelu_python")"},
            {R"("relu")"},
            {R"("silu")", R"("swish")"}}},
          {"tied", {{"false"}, {"true"}}}};
}

// `model` under another name, and with other values for some keys.
inline Model resized(Model model, const std::string& name, const std::string& summary,
                     std::map<std::string, double> keys) {
  model.name = name;
  model.summary = summary;
  keys.merge(model.sizes);
  model.sizes = std::move(keys);
  return model;
}

// Those of a stack of attention and feed-forward layers.
struct BlockSizes {
  static constexpr int64_t kMostLayers = 4096;

  explicit BlockSizes(const Sizes& sizes)
      : layers(sizes.count("layers")),
        embed(sizes.dim("embed")),
        heads(sizes.dim("heads")),
        head_dim{"head_dim", count_if_any(sizes, "head_dim")},
        ff{"ff", sizes.count("ff", 0) == 0 ? 4 * embed.size : sizes.count("ff")},
        dropout(static_cast<float>(sizes.real("dropout"))),
        epsilon(static_cast<float>(sizes.real("epsilon"))),
        activation(static_cast<Nonlinearity>(sizes.count("activation", 0))) {
    if (sizes.real("activation") > 3)
      refuse("activation must be 0 for GELU with tanh, 1 for exact GELU, 2 for ReLU or 3 for SiLU");
    if (layers > kMostLayers) refuse("layers is {}, and the limit is {}", layers, kMostLayers);
    if (head_dim.size == 0 && embed.size % heads.size != 0)
      refuse("embed ({}) must be a multiple of heads ({})", embed.size, heads.size);
    if (head_dim.size == 0) head_dim.size = embed.size / heads.size;
    if (dropout >= 1) refuse("dropout is {}, and must be less than 1", dropout);
  }

  Tensor activate(Tensor x) const {
    switch (activation) {
      case Nonlinearity::gelu_tanh: return gelu_tanh(x);
      case Nonlinearity::gelu: return gelu(x);
      case Nonlinearity::relu: return relu(x);
      default: return silu(x);
    }
  }

  int64_t layers;
  Dim embed, heads, head_dim;
  Dim ff;  // The key's 0 means 4 * embed.
  float dropout;
  float epsilon;
  Nonlinearity activation;
};

// And those of a model of texts.
struct Transformer : BlockSizes {
  explicit Transformer(const Sizes& sizes)
      : BlockSizes(sizes),
        context(sizes.count("context")),
        positions(count_if_any(sizes, "positions") == 0 ? context : sizes.count("positions")),
        vocab(sizes.dim("vocab")),
        tied(sizes.real("tied") == 1) {
    if (sizes.count("tied", 0) > 1) refuse("tied must be 0 or 1");
    // Rotary positions need no table, and so have no end.
    if (context > positions && !sizes.values().contains("rope_theta"))
      refuse("context is {}, but the model has only {} positions", context, positions);
  }

  int64_t context;
  int64_t positions;  // Rows of the position table; the key's 0 means the context.
  Dim vocab;
  bool tied;  // Whether the head uses the table of embeddings, or has its own.
};

}  // namespace weft
