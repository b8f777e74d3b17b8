// The labelled images of one file, database or folder. Each format has a reader that gives one.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "layouts/shape.h"
#include "runtime/data/images/picture_list.h"
#include "runtime/data/pictures/fitting.h"

namespace weft {

inline constexpr int64_t kMaxClasses = 1'000'000;
inline constexpr int64_t kMaxImageValues = 1 << 24;

class ImageTable {
 public:
  virtual ~ImageTable() = default;

  // Gives [rows, cols, channels]. Safe to call from several threads.
  virtual void read(int64_t index, std::span<float> pixels) const = 0;
  // "train.csv, line 12", for a message about the image's label.
  virtual std::string where(int64_t index) const = 0;

  // Only of class folders.
  virtual std::optional<PictureList> list() const { return std::nullopt; }

  int64_t size() const { return std::ssize(labels); }
  // Gives the classes the numbers that number_classes does. `name` is the table's.
  void renumber(const Names& known, const std::string& name);
  // For encoded pictures, of which it looks at some: their commonest size, grey unless one has
  // colour. What `hint` sets is kept. With `skips_bad` it passes over those that it cannot decode.
  void choose_shape(const std::function<Picture(int64_t)>& picture, const ImageShape& hint,
                    const std::string& name, bool skips_bad);

  ImageShape shape;
  std::vector<int32_t> labels;
  std::vector<std::string> class_names;  // Empty where classes are just numbers.
  uint64_t digest = 0;                   // Of the content, whatever its path.
  bool decodes = false;
  Fitting fitting;      // Of what it decodes.
  float divisor = 255;  // Of the stored pixels.
  std::vector<std::string> notes;
};

// What a reader is told of the model, or of the training split when it opens the test split.
struct TableHints {
  ImageShape shape;  // Zeros leave it to the data.
  Names class_names;
  bool for_testing = false;
  bool skips_bad = false;
  const PictureList* former = nullptr;  // What the split had when the run began.
};

// "28x28x1".
std::string to_string(const ImageShape& shape);

// Refuses sizes that are not positive or pass the limit.
void check_shape(const ImageShape& shape, const std::string& where);

// For images stored as a flat row of values: the hinted shape if it fits, or else a grey or colour
// square. Zeros if there is none.
ImageShape shape_of_row(int64_t values, const ImageShape& hint);

// The shape of one stored image of up to three dimensions, whose channels are first or last.
struct StoredShape {
  ImageShape shape;
  bool channels_first = false;
  bool operator==(const StoredShape&) const = default;
};
StoredShape interpret_dimensions(const std::vector<int64_t>& sizes, const ImageShape& hint,
                                 const std::string& where);

// A label stored as a real number, or -1 if it is not a whole number below kMaxClasses.
int32_t to_label(double value);
[[noreturn]] void refuse_label(const std::string& where, const std::string& label);

// Pixels are divided by 255, unless they are stored as fractions that have been scaled already.
class PixelRange {
 public:
  void add(float value) {
    largest_ = std::max(largest_, std::abs(value));
    fractions_ = fractions_ || value != std::floor(value);
  }
  // Says in `notes` when that is not 255.
  float divisor(const std::string& name, std::vector<std::string>& notes) const;

 private:
  float largest_ = 0;
  bool fractions_ = false;
};

template <class Value>
void scale_pixels(const Value* from, const StoredShape& stored, float divisor,
                  std::span<float> pixels) {
  const int64_t planes = stored.channels_first ? stored.shape.channels : 1;
  const int64_t plane = std::ssize(pixels) / planes;
  if (planes == 1) {
    // Through a copy of a fixed length, which the compiler turns into vectors even at -O2.
    constexpr int64_t kRun = 16;
    int64_t i = 0;
    for (Value run[kRun]; i + kRun <= plane; i += kRun) {
      std::copy_n(from + i, kRun, run);
      for (int j = 0; j < kRun; ++j) pixels[i + j] = static_cast<float>(run[j]) / divisor;
    }
    for (; i < plane; ++i) pixels[i] = static_cast<float>(from[i]) / divisor;
    return;
  }
  for (int64_t c = 0; c < planes; ++c) {
    for (int64_t i = 0; i < plane; ++i)
      pixels[i * planes + c] = static_cast<float>(from[c * plane + i]) / divisor;
  }
}

// Images that are all in memory: as bytes, or else as floats.
class MemoryTable : public ImageTable {
 public:
  void read(int64_t index, std::span<float> pixels) const override;

 protected:
  // Sets what follows from the pixels, once they are all there.
  void finish(const std::string& name, const StoredShape& stored);

  std::vector<uint8_t> bytes_;
  std::vector<float> floats_;

 private:
  StoredShape stored_;
};

}  // namespace weft
