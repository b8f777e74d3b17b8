// Images and texts by number, whatever the format of their files. builtin_data.cpp makes data sets
// of them.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/data/dataset.h"
#include "runtime/data/objective.h"

namespace weft {

struct ImageShape {
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t channels = 0;
  bool operator==(const ImageShape&) const = default;
};

struct FileRequest {
  std::string path;
  Objective objective = Objective::classify_images;
  uint64_t seed = 0;          // Of a hold-out, and of masks.
  bool needs_train = true;    // Otherwise data with only a test split will do.
  ImageShape image;           // What a trained model takes; zeros leave it to the data.
  int64_t classes = 0;        // Labels or tokens are below it; zero leaves classes to the data.
  int64_t least_classes = 0;  // Where they are left to the data.
  int64_t context = 0;        // Tokens in an example.
  std::string tokenizer;      // A tokenizer.json, or empty.
  // Of a trained model. Class folders then get these numbers, even where some are missing.
  std::vector<std::string> class_names;
  // Of the model that training goes on from. The same, but data with other classes is numbered
  // anew.
  std::vector<std::string> former_class_names;
  // The fingerprint of the data that a model was trained on, or zero. Without `needs_train`, other
  // images that come without a split are all test examples, while these keep their hold-out.
  uint64_t trained_on = 0;
  bool holds_out = true;  // If not, these too are all test examples.
};

struct FileInfo {
  std::string format;  // "IDX"
  int64_t train_examples = 0;
  int64_t test_examples = 0;  // Zero only for a text too short to have one.
  ImageShape image;           // Zeros for text.
  int64_t classes = 0;
  std::vector<std::string> class_names;  // Empty where classes are just numbers.
  int64_t context = 0;                   // Zero for images.
  int64_t targets_per_example = 1;       // The sum of an example's weights.
  uint64_t fingerprint = 0;              // Differs for other data; the same for a moved copy.
  bool dark_background = false;          // Light figures on black, as in MNIST. See load_picture.
  double figure_share = 1;  // How much of the image's side such a figure spans: 20/28 in MNIST.
  std::vector<std::string> notes;  // What the user should be told, such as a hold-out.
};

// Where one example goes. An image has `pixels` as [rows, cols, channels] in [0, 1], and one label.
// A text has `context` each of tokens and labels, and if it is masked, of weights that are 0 or 1.
struct FileExample {
  std::span<float> pixels;
  std::span<int32_t> tokens;
  std::span<int32_t> labels;
  std::span<float> weights;
};

class FileReader {
 public:
  virtual ~FileReader() = default;
  virtual const FileInfo& info() const = 0;
  // Safe to call from several threads. Masks differ from `epoch` to epoch.
  virtual void read(Split split, int64_t index, int64_t epoch,
                    const FileExample& example) const = 0;
  // Whether a read decodes a picture, and so is worth many threads.
  virtual bool decodes() const { return false; }
};

// Finds the format from the content of the file or folder.
std::unique_ptr<FileReader> open_files(const FileRequest& request);

}  // namespace weft
