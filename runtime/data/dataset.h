// A data set gives examples by number, and an example is a set of named fields.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kernels/dtype.h"
#include "runtime/data/sizes.h"

namespace weft {

enum class Split : uint8_t { train, test };

struct Field {
  std::string name;
  Shape shape;              // Of one example, so without `batch`.
  DType type = DType::f32;  // Or i32.
  int64_t limit = 0;        // If given, an i32 value that is not below it is an error.
};
using Fields = std::vector<Field>;

// Where one example goes. Each field is row-major, and starts as zeros.
class Example {
 public:
  Example(const Fields& fields, std::span<std::byte* const> places)
      : fields_(fields), places_(places) {}

  // Whether the task has the field. The other two refuse one that it lacks.
  bool has(std::string_view field) const;
  std::span<float> floats(std::string_view field) const;
  std::span<int32_t> integers(std::string_view field) const;

 private:
  size_t find(std::string_view field, DType type) const;

  const Fields& fields_;
  std::span<std::byte* const> places_;
};

struct DataInfo {
  int64_t train_examples = 0;
  int64_t test_examples = 0;
  // The values of the task's keys that the request left at 0.
  std::map<std::string, double> sizes;
  Fields fields;  // Optional: what it gives. A task's field that is not among them is then refused.
  std::string format = "the program's own";
  Names notes;        // What the user should be told at the start, such as a hold-out.
  Names class_names;  // For the report's confusion matrix.
  // It differs for other data, which a run is then not resumed on. With 0, weft hashes a few
  // examples.
  uint64_t fingerprint = 0;
  // Goes into checkpoints, and returns in DataRequest::former. weft has the keys "seconds",
  // "seconds_to_target", "target", "class N" and "weft.*" for itself.
  std::map<std::string, std::string> saved;
  bool slow = false;  // Whether a read takes much work, such as decoding, and so needs threads.
  // A short batch is filled with copies of its first example, or else with zeros. Neither counts.
  bool pads_with_zeros = false;
  bool skips_labels = false;  // Whether some "labels" are negative, and so are no targets.
  // For fields of one dimension that end in padding: the most elements that any example fills.
  // `train` and `eval` then shorten the task's field to about that.
  std::map<std::string, int64_t> longest = {};
};

struct DataRequest {
  std::string path;       // --data, which may be empty.
  std::string tokenizer;  // A tokenizer's file or folder, or empty.
  Sizes sizes = Sizes();  // The model's and the task's keys. Those left to the data are 0.
  uint64_t seed = 0;
  bool needs_train = true;  // Otherwise only the test split is read.
  bool holds_out = true;  // False for `predict`: data that has no splits is then all test examples.
  // The fingerprint, class_names, sizes and `saved` of the data that the weights have learned from.
  DataInfo former;
  std::string token_type = {};  // --token-type, which may be empty.
  bool resumes = false;         // Whether `former` is of the run that goes on, and not of --init.
  // The rest is for records and mixtures.
  std::vector<std::pair<std::string, double>> mixture =
      {};                                          // Paths and weights, in place of `path`.
  std::map<std::string, std::string> fields = {};  // --fields: {"text", "body"}
  bool pack = false;
  bool document_masks = false;
  bool shuffles = true;  // False with --no-shuffle.
  // Finds the model's EOS, if it has one. It is called only for data that needs it.
  std::function<std::optional<int32_t>()> end_token = {};
  // With --skip-bad-examples, an example whose read() throws gets the weight 0. Opening should then
  // not fail over one either.
  bool skips_bad_examples = false;
  std::string resumed_run = {};  // Its folder, if `resumes`.
  Names augment = {};            // For training images: "crop" and "flip".
};

// An example as the report shows it among a classifier's mistakes.
struct Preview {
  std::string text;
  std::string png;  // The bytes of a file.
};

// One rank of each node opens it, and reads what the node needs.
class Dataset {
 public:
  virtual ~Dataset() = default;
  virtual DataInfo info() const = 0;
  // It is called from several threads at once. For the same results on any mesh and after a resume,
  // anything random must depend on the seed, `epoch` and `index` alone.
  virtual void read(Split split, int64_t index, int64_t epoch, const Example& example) const = 0;
  virtual Preview preview(Split /*split*/, int64_t /*index*/) const { return {}; }
};

// The readers of the built-in tasks. docs/data.md has their formats. A task may leave out fields.

// "images" [rows, cols, channels] in [0, 1], and i32 "labels". Decides those keys and `classes`.
std::unique_ptr<Dataset> open_images(const DataRequest& request);
// i32 "tokens", and as "labels" the token after each. Both are [context], and below `vocab`.
std::unique_ptr<Dataset> open_text(const DataRequest& request);
// As open_text(), and also of records and mixtures, where a label of -1 is no target. With `pack`
// or `document_masks` it gives i32 "positions" too, for Scope::set_positions(). See
// docs/records.md.
std::unique_ptr<Dataset> open_next_tokens(const DataRequest& request);
// "tokens" of which 15% are masked, the true ones as "labels", and "weights" that are 1 for those.
// The i32 "places" list them, and then -1 up to 15% of the context.
std::unique_ptr<Dataset> open_masked_text(const DataRequest& request);
// Records with a class: the framed "tokens", their "segments", how many they are as "lengths", and
// "labels". All are i32. Decides `classes`.
std::unique_ptr<Dataset> open_labelled_texts(const DataRequest& request);
// Records of source and target, or any text with spans hidden. The source is "tokens" and
// "lengths". The target is "labels", and after a start token "decoder_tokens". All are i32.
std::unique_ptr<Dataset> open_text_pairs(const DataRequest& request);

}  // namespace weft
