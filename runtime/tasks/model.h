// What the weft commands need to know of a model.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "runtime/data/objective.h"
#include "runtime/data/sizes.h"
#include "runtime/graph/tensor.h"

namespace weft {

struct Prediction {
  Tensor logits;   // The labels' dimensions, and last that of the classes or the vocabulary.
  Tensor penalty;  // Optional: trained like the loss, for each example, but not reported with it.
};

// How a model's keys stand in a Hugging Face config.json.
struct HuggingFaceForm {
  std::string model_type;
  std::string architecture;
  std::string prefix;                        // Of tensor names; files may leave it out.
  std::map<std::string, Names> fields;       // A key is read from the first, and written to all.
  std::map<std::string, std::string> fixed;  // Fields that can only have this JSON value.
  Names extensions;                          // Keys that the form cannot express unless zero.
  // For a key whose field is no number: the JSON values that mean 0, those that mean 1, and so on.
  // The first of each is written.
  std::map<std::string, std::vector<Names>> words = {};
  // Tensors that files may hold under a second name, the head's. Where the two differ, the key
  // `tied` is 0.
  std::map<std::string, std::string> ties = {};
  // The architecture with the task classify.
  std::string classifier = {};
  // A dimension along which files hold a tensor for each index. With "experts", the parameter
  // "a.experts.b" is "a.experts.0.b", "a.experts.1.b" and so on.
  std::string unstacked = {};
};

struct Model {
  std::string name;
  std::string summary;
  Objective objective = Objective::classify_images;  // It names the task, unless --task does.
  // The keys of `--set` and their defaults. A text model has `context` and `vocab`.
  std::map<std::string, double> sizes;
  // Defaults for options, by their names without dashes in front: {"lr", "0.05"}.
  std::map<std::string, std::string> options;
  // The input is an image [batch, rows, cols, channels] in [0, 1], or i32 tokens [batch, position].
  // It is called once for each program, and describes one micro-batch.
  std::function<Prediction(const Scope& scope, Tensor input, const Sizes& sizes)> predict;
  std::optional<HuggingFaceForm> hugging_face;
  // The scopes that may start anew under --init. The last layer may in any case.
  Names head = {};
  // Whether `generate` may give it many positions at once, from scope.offset() on, and not just
  // one. That suits a model whose only memory of earlier tokens is self_attention's.
  bool reads_prompt_at_once = false;

  // Rows of tokens that end in padding. All are i32.
  struct Text {
    Tensor tokens;         // [batch, position]
    Tensor lengths;        // [batch], for Attending::lengths.
    Tensor segments = {};  // Like the tokens: 1 in the second text of a pair. Only for classifying.
  };
  // With this the model can learn the task classify from texts. Its logits are [batch, classes].
  std::function<Prediction(const Scope& scope, const Text& text, const Sizes& sizes)>
      classify_text = {};
  // For Objective::text_to_text: the logits after each of the decoder's `tokens`. Their positions
  // are at most the key `target_context`, or else `context`, and the first is the key
  // `start_token`, or else 0.
  std::function<Prediction(const Scope& scope, const Text& source, Tensor tokens,
                           const Sizes& sizes)>
      predict_target = {};
  // Optional: `predict` for only the i32 `places` [batch, masked] of each row, which saves most of
  // the head's work in masked training. The logits are [batch, masked, vocab].
  std::function<Prediction(const Scope& scope, Tensor tokens, Tensor places, const Sizes& sizes)>
      predict_at = {};
  // For keys that the task leaves to the data: their values where there is none, as in `plan`.
  std::map<std::string, double> without_data = {};
};

}  // namespace weft
