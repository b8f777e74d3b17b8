// BERT (Devlin and others, 2018), with its heads for masked tokens and for classes.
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
  explicit Bert(const Sizes& sizes) : Transformer(sizes), segments(sizes.dim("segments")) {}

  Tensor norm(const Scope& scope, Tensor x) const {
    return layer_norm(scope / "LayerNorm", x, embed, epsilon);
  }

  // Projects `y` back to the residual stream `x`, and normalizes their sum.
  Tensor output(const Scope& scope, Tensor x, Tensor y, const Shape& from) const {
    return norm(scope, x + weft::dropout(scope, dense(scope / "dense", y, from, {embed}), dropout));
  }

  Tensor block(const Scope& scope, Tensor x, Tensor lengths) const {
    const Scope self = scope / "attention" / "self";
    const Tensor q = dense(self / "query", x, {embed}, {heads, head_dim});
    const Tensor k = dense(self / "key", x, {embed}, {heads, head_dim});
    const Tensor v = dense(self / "value", x, {embed}, {heads, head_dim});
    const Tensor mixed =
        self_attention(self, q, k, v, {.dropout = dropout, .lengths = lengths}, context);
    x = output(scope / "attention" / "output", x, mixed, {heads, head_dim});
    return output(scope / "output", x,
                  activate(dense(scope / "intermediate" / "dense", x, {embed}, {ff})), {ff});
  }

  Tensor words(const Scope& root) const {
    return embedding_table(root / "bert" / "embeddings" / "word_embeddings", vocab, embed, kInit);
  }

  // Without lengths nothing is padding, and without segments all is of segment 0.
  Tensor encode(const Scope& root, const Model::Text& text) const {
    const Scope tables = root / "bert" / "embeddings";
    Tensor x = gather(words(root), text.tokens, vocab);
    const Tensor kinds = embedding_table(tables / "token_type_embeddings", segments, embed, kInit);
    x = x + (text.segments ? gather(kinds, text.segments, segments) : unstack(kinds, segments)[0]);
    x = x + position_embedding(tables / "position_embeddings", x.dim("position"), positions, embed,
                               kInit);
    x = weft::dropout(tables, norm(tables, x), dropout);
    for (int64_t layer = 0; layer < layers; ++layer)
      x = block(root / "bert" / "encoder" / "layer" / layer, x, text.lengths);
    return x;
  }

  Tensor square_layer(const Scope& scope, Tensor x) const {
    return rename(dense(scope, x, {embed}, {{"transformed", embed.size}}), "transformed", embed);
  }

  Tensor token_logits(const Scope& root, Tensor x) const {
    const Scope head = root / "cls" / "predictions";
    x = norm(head / "transform", activate(square_layer(head / "transform" / "dense", x)));
    const Scope decoder = tied ? head : head / "decoder";
    x = dot(x, tied ? words(root) : embedding_table(decoder, vocab, embed, kInit), {embed});
    return x + parameter(decoder, "bias", {vocab}, {});
  }

  Dim segments;
};

Prediction predict_bert(const Scope& root, Tensor tokens, const Sizes& sizes) {
  const Bert bert(sizes);
  return {bert.token_logits(root, bert.encode(root, {tokens}))};
}

Prediction predict_bert_at(const Scope& root, Tensor tokens, Tensor places, const Sizes& sizes) {
  const Bert bert(sizes);
  return {bert.token_logits(root, gather(bert.encode(root, {tokens}), places, "position"))};
}

// The class is read off the first token, [CLS].
Prediction classify_with_bert(const Scope& root, const Model::Text& text, const Sizes& sizes) {
  const Bert bert(sizes);
  const Tensor all = bert.encode(root, text);
  Tensor x = cast(sum(slice(all, "position", 0, 1), {"position"}), all.type());
  x = tanh(bert.square_layer(root / "bert" / "pooler" / "dense", x));
  x = dropout(root / "classifier", x, bert.dropout);
  return {dense(root / "classifier", x, {bert.embed}, {sizes.dim("classes")})};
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
                            "cls.predictions.decoder.weight"}},
                  .classifier = "BertForSequenceClassification"},
          .head = {"cls", "bert/pooler"},
          .classify_text = classify_with_bert,
          .predict_at = predict_bert_at};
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
