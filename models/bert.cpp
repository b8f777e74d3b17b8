// BERT (Devlin and others, 2018), with its head for masked tokens. All text is of segment 0.
#include "models/builtin.h"
#include "models/layers.h"
#include "models/transformer.h"

namespace weft {
namespace {

const Init kInit = Init::normal(0.02F);

Tensor dense(const Scope& scope, Tensor x, const Shape& in, const Shape& out) {
  return linear(scope, x, {.in = in, .out = out, .init = kInit});
}

struct Bert : Transformer {
  using Transformer::Transformer;

  Tensor norm(const Scope& scope, Tensor x) const {
    return layer_norm(scope / "LayerNorm", x, embed, epsilon);
  }

  // Projects `y` back to the residual stream `x`, and normalizes their sum.
  Tensor output(const Scope& scope, Tensor x, Tensor y, const Shape& from) const {
    return norm(scope, x + weft::dropout(scope, dense(scope / "dense", y, from, {embed}), dropout));
  }

  Tensor block(const Scope& scope, Tensor x) const {
    const Scope self = scope / "attention" / "self";
    const Tensor q = dense(self / "query", x, {embed}, {heads, head_dim});
    const Tensor k = dense(self / "key", x, {embed}, {heads, head_dim});
    const Tensor v = dense(self / "value", x, {embed}, {heads, head_dim});
    const Tensor mixed = self_attention(self, q, k, v, {.dropout = dropout}, context);
    x = output(scope / "attention" / "output", x, mixed, {heads, head_dim});
    return output(scope / "output", x,
                  activate(dense(scope / "intermediate" / "dense", x, {embed}, {ff})), {ff});
  }
};

Prediction predict_bert(const Scope& root, Tensor tokens, const Sizes& sizes) {
  const Bert bert(sizes);
  const Dim segments = sizes.dim("segments");
  const Scope tables = root / "bert" / "embeddings";

  const Tensor words = embedding_table(tables / "word_embeddings", bert.vocab, bert.embed, kInit);
  Tensor x = gather(words, tokens, bert.vocab);
  x = x + unstack(embedding_table(tables / "token_type_embeddings", segments, bert.embed, kInit),
                  segments)[0];
  x = x + position_embedding(tables / "position_embeddings", tokens.dim("position"), bert.positions,
                             bert.embed, kInit);
  x = dropout(tables, bert.norm(tables, x), bert.dropout);

  for (int64_t layer = 0; layer < bert.layers; ++layer) {
    x = bert.block(root / "bert" / "encoder" / "layer" / layer, x);
  }

  const Scope head = root / "cls" / "predictions";
  const Dim transformed{"transformed", bert.embed.size};
  x = bert.activate(dense(head / "transform" / "dense", x, {bert.embed}, {transformed}));
  x = bert.norm(head / "transform", rename(x, transformed, bert.embed));
  const Scope decoder = bert.tied ? head : head / "decoder";
  x = dot(x, bert.tied ? words : embedding_table(decoder, bert.vocab, bert.embed, kInit),
          {bert.embed});
  return {x + parameter(decoder, "bias", {bert.vocab}, {})};
}

Model bert(const std::string& name, const std::string& summary, double layers, double embed,
           double heads) {
  return {.name = name,
          .summary = summary,
          .objective = Objective::masked_tokens,
          .sizes = {{"layers", layers},
                    {"embed", embed},
                    {"heads", heads},
                    {"ff", 0},
                    {"context", 512},
                    {"positions", 0},
                    {"vocab", 30522},
                    {"segments", 2},
                    {"dropout", 0.1},
                    {"epsilon", 1e-12},
                    {"activation", 1},
                    {"tied", 1}},
          .options = {{"batch", "16"},
                      {"optimizer", "adamw"},
                      {"lr", "0.0001"},
                      {"weight-decay", "0.01"},
                      {"clip-norm", "1"}},
          .predict = predict_bert,
          .hugging_face =
              HuggingFaceForm{
                  .model_type = "bert",
                  .architecture = "BertForMaskedLM",
                  .prefix = "bert.",
                  .fields = {{"layers", {"num_hidden_layers"}},
                             {"embed", {"hidden_size"}},
                             {"heads", {"num_attention_heads"}},
                             {"ff", {"intermediate_size"}},
                             {"context", {"max_position_embeddings"}},
                             {"positions", {"max_position_embeddings"}},
                             {"vocab", {"vocab_size"}},
                             {"segments", {"type_vocab_size"}},
                             {"dropout", {"hidden_dropout_prob", "attention_probs_dropout_prob"}},
                             {"epsilon", {"layer_norm_eps"}},
                             {"activation", {"hidden_act"}},
                             {"tied", {"tie_word_embeddings"}}},
                  .fixed = {{"position_embedding_type", "\"absolute\""}, {"is_decoder", "false"}},
                  .words = transformer_words(),
                  .ties = {{"bert.embeddings.word_embeddings.weight",
                            "cls.predictions.decoder.weight"}}},
          .head = {"cls"}};
}

}  // namespace

std::vector<Model> bert_models() {
  Model mini = bert("bert-mini", "a small BERT over bytes", 4, 256, 4);
  mini.sizes["context"] = 128;
  mini.sizes["vocab"] = 256;
  mini.options["lr"] = "0.0005";
  mini.options["warmup"] = "50";
  return {bert("bert-base", "BERT, 110M parameters", 12, 768, 12), mini};
}

}  // namespace weft
