// The readers of images and texts as data sets with named fields.
#include <algorithm>

#include "layouts/messages.h"
#include "runtime/data/file_reader.h"
#include "runtime/data/images/thumbnail.h"

namespace weft {
namespace {

FileRequest file_request(const DataRequest& request, Objective objective) {
  return {.path = request.path,
          .objective = objective,
          .seed = request.seed,
          .needs_train = request.needs_train};
}

DataInfo data_info(const FileInfo& files) {
  return {.train_examples = files.train_examples,
          .test_examples = files.test_examples,
          .format = files.format,
          .notes = files.notes,
          .class_names = files.class_names,
          .fingerprint = files.fingerprint,
          .pads_with_zeros = true};
}

// The example's own field, or else `spare` if the task has left that field out.
template <class T>
std::span<T> place_of(const Example& example, const char* field, int64_t size,
                      std::vector<T>& spare) {
  if (!example.has(field)) return spare = std::vector<T>(size);
  if constexpr (std::is_same_v<T, float>) {
    return example.floats(field);
  } else {
    return example.integers(field);
  }
}

class Images final : public Dataset {
 public:
  explicit Images(const DataRequest& request) : keys_(request.sizes.values()) {
    const auto given = [&](const char* key) {
      return keys_.contains(key) ? request.sizes.count(key, 0) : 0;
    };
    const auto former = [&](const char* key) {
      const auto found = request.former.sizes.find(key);
      return found == request.former.sizes.end() ? 0 : static_cast<int64_t>(found->second);
    };
    const auto size = [&](const char* key) { return given(key) != 0 ? given(key) : former(key); };
    FileRequest files = file_request(request, Objective::classify_images);
    files.image = {size("rows"), size("cols"), size("channels")};
    files.classes = given("classes");
    // A trained head is kept if it has room for the data's classes.
    files.least_classes = files.classes == 0 ? former("classes") : 0;
    (request.needs_train ? files.former_class_names : files.class_names) =
        request.former.class_names;
    files.trained_on = request.former.fingerprint;
    files.holds_out = request.holds_out;
    reader_ = open_files(files);
  }

  DataInfo info() const override {
    const FileInfo& files = reader_->info();
    DataInfo info = data_info(files);
    info.sizes = {{"rows", files.image.rows},
                  {"cols", files.image.cols},
                  {"channels", files.image.channels},
                  {"classes", files.classes}};
    std::erase_if(info.sizes, [&](const auto& entry) { return !keys_.contains(entry.first); });
    info.fields = {{"images",
                    {{"rows", files.image.rows},
                     {"cols", files.image.cols},
                     {"channels", files.image.channels}}},
                   {"labels", {}, DType::i32}};
    info.saved = {{"dark_background", files.dark_background ? "true" : "false"},
                  {"figure_share", fmt::format("{}", files.figure_share)}};
    info.slow = reader_->decodes();
    return info;
  }

  void read(Split split, int64_t index, int64_t epoch, const Example& example) const override {
    const ImageShape shape = reader_->info().image;
    std::vector<float> pixels;
    std::vector<int32_t> label;
    reader_->read(
        split, index, epoch,
        {.pixels = place_of(example, "images", shape.rows * shape.cols * shape.channels, pixels),
         .labels = place_of(example, "labels", 1, label)});
  }

  Preview preview(Split split, int64_t index) const override {
    const ImageShape shape = reader_->info().image;
    std::vector<float> pixels(shape.rows * shape.cols * shape.channels);
    int32_t label = 0;
    reader_->read(split, index, 0, {.pixels = pixels, .labels = {&label, 1}});
    return {.png = thumbnail(shape, pixels)};
  }

 private:
  std::map<std::string, double> keys_;
  std::unique_ptr<FileReader> reader_;
};

class Text final : public Dataset {
 public:
  Text(const DataRequest& request, Objective objective)
      : masked_(objective == Objective::masked_tokens) {
    FileRequest files = file_request(request, objective);
    files.classes = request.sizes.count("vocab");
    files.context = request.sizes.count("context");
    files.tokenizer = request.tokenizer;
    reader_ = open_files(files);
  }

  DataInfo info() const override {
    DataInfo info = data_info(reader_->info());
    const Shape row = {{"position", reader_->info().context}};
    info.fields = {{"tokens", row, DType::i32}, {"labels", row, DType::i32}};
    if (masked_) info.fields.push_back({"weights", row});
    return info;
  }

  void read(Split split, int64_t index, int64_t epoch, const Example& example) const override {
    const int64_t context = reader_->info().context;
    std::vector<int32_t> tokens, labels;
    std::vector<float> weights;
    FileExample places{.tokens = place_of(example, "tokens", context, tokens),
                       .labels = place_of(example, "labels", context, labels)};
    if (masked_) places.weights = place_of(example, "weights", context, weights);
    reader_->read(split, index, epoch, places);
  }

 private:
  bool masked_;
  std::unique_ptr<FileReader> reader_;
};

}  // namespace

std::unique_ptr<Dataset> open_images(const DataRequest& request) {
  return std::make_unique<Images>(request);
}

std::unique_ptr<Dataset> open_text(const DataRequest& request) {
  return std::make_unique<Text>(request, Objective::next_token);
}

std::unique_ptr<Dataset> open_masked_text(const DataRequest& request) {
  return std::make_unique<Text>(request, Objective::masked_tokens);
}

}  // namespace weft
