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

// A task of the user's may have declared the field with another shape.
template <class T>
std::span<T> of_size(std::span<T> field, const char* name, int64_t size) {
  if (std::ssize(field) != size) {
    refuse("the data has {} values of '{}' in an example, but the task's field has {}", size, name,
           field.size());
  }
  return field;
}

class Images final : public Dataset {
 public:
  explicit Images(const DataRequest& request) {
    const auto former = [&](const char* key) {
      const auto found = request.former.sizes.find(key);
      return found == request.former.sizes.end() ? 0 : static_cast<int64_t>(found->second);
    };
    const auto size = [&](const char* key) {
      const int64_t given = request.sizes.count(key, 0);
      return given != 0 ? given : former(key);
    };
    FileRequest files = file_request(request, Objective::classify_images);
    files.image = {size("rows"), size("cols"), size("channels")};
    files.classes = request.sizes.count("classes", 0);
    // A trained head is kept if it has room for the data's classes.
    files.least_classes = files.classes == 0 ? former("classes") : 0;
    (request.needs_train ? files.former_class_names : files.class_names) =
        request.former.class_names;
    files.trained_on = request.former.fingerprint;
    reader_ = open_files(files);
  }

  DataInfo info() const override {
    const FileInfo& files = reader_->info();
    DataInfo info = data_info(files);
    info.sizes = {{"rows", files.image.rows},
                  {"cols", files.image.cols},
                  {"channels", files.image.channels},
                  {"classes", files.classes}};
    info.saved = {{"dark_background", files.dark_background ? "true" : "false"},
                  {"figure_share", fmt::format("{}", files.figure_share)}};
    info.slow = reader_->decodes();
    return info;
  }

  void read(Split split, int64_t index, int64_t epoch, const Example& example) const override {
    const ImageShape shape = reader_->info().image;
    reader_->read(split, index, epoch,
                  {.pixels = of_size(example.floats("images"), "images",
                                     shape.rows * shape.cols * shape.channels),
                   .labels = of_size(example.integers("labels"), "labels", 1)});
  }

  Preview preview(Split split, int64_t index) const override {
    const ImageShape shape = reader_->info().image;
    std::vector<float> pixels(shape.rows * shape.cols * shape.channels);
    int32_t label = 0;
    reader_->read(split, index, 0, {.pixels = pixels, .labels = {&label, 1}});
    return {.png = thumbnail(shape, pixels)};
  }

 private:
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

  DataInfo info() const override { return data_info(reader_->info()); }

  void read(Split split, int64_t index, int64_t epoch, const Example& example) const override {
    const int64_t context = reader_->info().context;
    FileExample places{.tokens = of_size(example.integers("tokens"), "tokens", context),
                       .labels = of_size(example.integers("labels"), "labels", context)};
    if (masked_) places.weights = of_size(example.floats("weights"), "weights", context);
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
