// T5 (Raffel and others, 2020), and with gated feed-forward layers T5 1.1 and flan-T5.
#include <cmath>

#include "models/builtin.h"
#include "models/cross_attention.h"
#include "models/layers.h"
#include "models/transformer.h"
#include "runtime/data/row_lengths.h"
#include "runtime/ops/decoder.h"

namespace weft {
namespace {

Init scaled_by(int64_t size) { return Init::normal(1 / std::sqrt(static_cast<float>(size))); }

// The first half of the buckets has one distance each. The rest share out the distances up to
// `farthest` by their logarithm. Comparing with each bucket's start leaves nothing to rounding.
Tensor bucket_of(Tensor distance, int64_t buckets, int64_t farthest) {
  const int64_t exact = buckets / 2;
  const double ratio = static_cast<double>(farthest) / static_cast<double>(exact);
  Tensor bucket = minimum(distance, static_cast<double>(exact));
  for (int64_t i = 1; i < buckets - exact; ++i) {
    const double share = static_cast<double>(i) / static_cast<double>(buckets - exact);
    const double start = std::ceil(static_cast<double>(exact) * std::pow(ratio, share) - 1e-9);
    bucket = bucket + greater_equal(distance, start);
  }
  return bucket;
}

struct T5 : Transformer {
  explicit T5(const Sizes& sizes)
      : Transformer(sizes),
        buckets{"buckets", sizes.count("buckets", 4)},
        farthest(sizes.count("max_distance", buckets.size / 2 + 1)),
        target_context(target_context_of(sizes)),
        gated(sizes.count("gated", 0) > 0) {
    if (buckets.size > 1024) refuse("buckets is {}, and the limit is 1024", buckets.size);
  }

  Tensor dense(const Scope& scope, Tensor x, const Shape& in, const Shape& out,
               int64_t shrink = 1) const {
    return linear(scope, x,
                  {.in = in,
                   .out = out,
                   .init = scaled_by(in.elements() * shrink),
                   .bias = false,
                   .out_major = out.has(embed.name)});
  }

  // What each head adds to a score, by how far the key is from the query. All layers share it.
  Tensor position_bias(const Scope& stack, const Dim& position, bool causal) const {
    const Scope scope =
        stack / "block" / 0 / "layer" / "0" / "SelfAttention" / "relative_attention_bias";
    const bool generates = causal && scope.offset();
    Tensor query = range(scope, position);
    if (generates) query = query + scope.offset();
    const Tensor back =
        query - range(scope, {"key_position", generates ? target_context : position.size});
    const int64_t half = buckets.size / 2;
    const Tensor bucket = causal ? bucket_of(maximum(back, 0), buckets.size, farthest)
                                 : bucket_of(abs(back), half, farthest) + less(back, 0) * half;
    return einsum(embedding_table(scope, buckets, heads, scaled_by(embed.size)),
                  one_hot(cast(bucket, DType::i32), buckets), {heads, position, "key_position"});
  }

  // T5 does not scale its scores, and starts with smaller queries instead.
  Tensor attend(const Scope& scope, Tensor x, Tensor source, Attending how) const {
    const Tensor q = dense(scope / "q", x, {embed}, {heads, head_dim}, head_dim.size);
    const Tensor k = dense(scope / "k", source ? source : x, {embed}, {heads, head_dim});
    const Tensor v = dense(scope / "v", source ? source : x, {embed}, {heads, head_dim});
    const auto as_keys = [&](Tensor y) { return rename(y, how.queries, how.keys); };
    how.dropout = dropout;
    how.scale = 1;
    x = source       ? cross_attention(scope, q, k, v, how)
        : how.causal ? self_attention(scope, q, k, v, how, target_context)
                     : attention(scope, q, as_keys(k), as_keys(v), how);
    return dense(scope / "o", x, {heads, head_dim}, {embed});
  }

  Tensor feed_forward(const Scope& scope, Tensor x) const {
    Tensor y = activate(dense(scope / (gated ? "wi_0" : "wi"), x, {embed}, {ff}));
    if (gated) y = y * dense(scope / "wi_1", x, {embed}, {ff});
    return dense(scope / "wo", weft::dropout(scope, y, dropout), {ff}, {embed});
  }

  // The encoder, or with `encoded` the decoder. `lengths` are the source's in both.
  Tensor stack(const Scope& scope, int64_t blocks, Tensor x, Tensor encoded, Tensor lengths) const {
    const bool causal = bool{encoded};
    x = weft::dropout(scope / "first_dropout", x, dropout);
    const Tensor bias = position_bias(scope, x.dim("position"), causal);
    for (int64_t block = 0; block < blocks; ++block) {
      int64_t parts = 0;
      const auto add = [&](const char* name, const auto& layer) {
        const Scope part = scope / "block" / block / "layer" / parts++;
        const Tensor y = layer(part / name, rms_norm(part / "layer_norm", x, embed, epsilon));
        x = x + weft::dropout(part, y, dropout);
      };
      add("SelfAttention", [&](const Scope& in, Tensor y) {
        return attend(in, y, {},
                      {.causal = causal, .lengths = causal ? Tensor() : lengths, .bias = bias});
      });
      if (encoded) {
        add("EncDecAttention", [&](const Scope& in, Tensor y) {
          return attend(in, y, encoded, {.lengths = lengths});
        });
      }
      add("DenseReluDense", [&](const Scope& in, Tensor y) { return feed_forward(in, y); });
    }
    x = rms_norm(scope / "final_layer_norm", x, embed, epsilon);
    return weft::dropout(scope / "last_dropout", x, dropout);
  }

  Dim buckets;
  int64_t farthest;
  int64_t target_context;
  bool gated;
};

}  // namespace

Prediction predict_t5(const Scope& root, const Model::Text& source, Tensor tokens,
                      const Sizes& sizes) {
  const T5 t5(sizes);
  const int64_t decoder_layers = sizes.count("decoder_layers", 0);
  if (decoder_layers > Transformer::kMostLayers)
    refuse("decoder_layers is {}, and the limit is {}", decoder_layers, Transformer::kMostLayers);
  const Tensor words = embedding_table(root / "shared", t5.vocab, t5.embed, Init::normal(1));
  const Tensor encoded =
      t5.stack(root / "encoder", t5.layers, gather_in_shards(words, source.tokens, t5.vocab), {},
               source.lengths);
  Tensor x = t5.stack(root / "decoder", decoder_layers > 0 ? decoder_layers : t5.layers,
                      gather_in_shards(words, tokens, t5.vocab), encoded, source.lengths);
  if (sizes.count("scaled_head", 0) > 0)
    x = x * (1 / std::sqrt(static_cast<double>(t5.embed.size)));
  if (t5.tied) return {dot(enter(root / "lm_head", x), words, {t5.embed})};
  return {t5.dense(root / "lm_head", x, {t5.embed}, {t5.vocab})};
}

}  // namespace weft
