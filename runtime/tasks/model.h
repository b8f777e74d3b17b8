// What the weft commands need to know of a model.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "runtime/data/objective.h"
#include "runtime/graph/tensor.h"

namespace weft {

// A model's keys, after `--set`. An image model also has rows, cols, channels and classes.
class Sizes {
 public:
  explicit Sizes(std::map<std::string, double> values = {}) : values_(std::move(values)) {}

  double real(const std::string& key) const;
  // Refuses a value that is not a whole number, or is below `least`.
  int64_t count(const std::string& key, int64_t least = 1) const;
  // The dimension that has the key's name and value.
  Dim dim(const std::string& key) const { return {key, count(key)}; }
  const std::map<std::string, double>& values() const { return values_; }

 private:
  std::map<std::string, double> values_;
};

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
};

struct Model {
  std::string name;
  std::string summary;
  Objective objective = Objective::classify_images;
  // The keys of `--set` and their defaults. A text model has `context` and `vocab`.
  std::map<std::string, double> sizes;
  // Defaults for options, by their names without dashes in front: {"lr", "0.05"}.
  std::map<std::string, std::string> options;
  // The input is an image [batch, rows, cols, channels] in [0, 1], or i32 tokens [batch, position].
  // It is called for each program and each micro-batch.
  std::function<Prediction(const Scope& scope, Tensor input, const Sizes& sizes)> predict;
  std::optional<HuggingFaceForm> hugging_face;
};

}  // namespace weft
