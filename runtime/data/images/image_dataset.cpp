#include "runtime/data/images/image_dataset.h"

#include <array>

#include "layouts/messages.h"
#include "runtime/data/hold_out.h"
#include "runtime/data/images/class_names.h"
#include "runtime/data/images/csv.h"
#include "runtime/data/images/figure.h"
#include "runtime/data/images/folder.h"
#include "runtime/data/images/idx.h"
#include "runtime/data/images/lmdb.h"
#include "runtime/data/images/sources.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

// Null for a CSV without labels.
std::shared_ptr<ImageTable> read_table(const ImageSource& source, const TableHints& hints) {
  switch (source.format) {
    case ImageFormat::idx: return read_idx(source.path, source.labels, hints);
    case ImageFormat::lmdb: return read_lmdb(source.path, hints);
    case ImageFormat::csv: return read_csv(source.path, hints);
    default: return read_class_folders(source.path, hints);
  }
}

uint64_t fingerprint_of(const ImageTable& table, uint64_t seed) {
  const std::array<uint64_t, 4> facts = {table.digest, static_cast<uint64_t>(table.shape.rows),
                                         static_cast<uint64_t>(table.shape.cols),
                                         hash_bytes(bytes_of(table.labels))};
  return hash_bytes(bytes_of(facts), seed);
}

// Looks at some images for what load_picture needs to know of them.
void describe_figures(const ImageTable& table, FileInfo& info) {
  if (table.shape.channels != 1) return;
  Picture image{table.shape, std::vector<float>(values_in(table.shape))};
  const int64_t samples = std::min<int64_t>(table.size(), 33);
  std::vector<double> shares;
  for (int64_t sample = 0; sample < samples; ++sample) {
    table.read(sample * table.size() / samples, image.values);
    if (edge_grey(image) > kBlack || edge_grey(image) < 0) continue;
    const Box box = figure_box(image);
    shares.push_back(
        std::max(static_cast<double>(box[0].size()) / static_cast<double>(table.shape.rows),
                 static_cast<double>(box[1].size()) / static_cast<double>(table.shape.cols)));
  }
  info.dark_background = std::ssize(shares) * 4 > samples * 3;
  std::sort(shares.begin(), shares.end());
  if (info.dark_background && shares[shares.size() / 2] > 0)
    info.figure_share = shares[shares.size() / 2];
}

class ImageReader : public FileReader {
 public:
  explicit ImageReader(const FileRequest& request) {
    ImageSources sources = find_image_sources(request.path);
    info_.format = to_string((sources.train ? *sources.train : sources.tests[0]).format);
    TableHints hints{request.image, request.class_names};
    const auto open_train = [&](const ImageSource& source) {
      train_.table = read_table(source, hints);
      if (!train_.table) refuse_unlabelled(source);
      keep_former_numbers(*train_.table, request.former_class_names);
      hints = {train_.table->shape, train_.table->class_names};
    };

    if (request.needs_train && !sources.train) {
      if (sources.tests[0].path != request.path)
        refuse("{} has a test split, but no training split", request.path);
      sources.train = sources.tests[0];
      sources.tests.clear();
    }
    if (request.needs_train) open_train(*sources.train);
    for (const ImageSource& source : sources.tests) {
      test_.table = read_table(source, hints);
      if (test_.table) {
        if (source.path.parent_path() == std::filesystem::path(request.path).parent_path() &&
            source.path != request.path) {
          info_.notes.push_back(fmt::format("The test split is {}.", source.path.string()));
        }
        break;
      }
      if (!sources.train) refuse_unlabelled(source);
      info_.notes.push_back(
          fmt::format("{} has no labels, so it is not used.", source.path.string()));
    }
    if (!test_.table && !train_.table) open_train(*sources.train);

    for (const Subset* part : {&train_, &test_}) {
      if (part->table) take_in(*part->table, request);
    }
    if (!test_.table) split_training_table(request);
    info_.train_examples = train_.size();
    info_.test_examples = test_.size();
    describe_figures(*(train_.table ? train_ : test_).table, info_);
  }

  const FileInfo& info() const override { return info_; }
  bool decodes() const override { return test_.table->decodes; }

  void read(Split split, int64_t index, int64_t /*epoch*/,
            const FileExample& example) const override {
    const Subset& part = split == Split::train ? train_ : test_;
    const int64_t record = part.records.empty() ? index : part.records[index];
    part.table->read(record, example.pixels);
    example.labels[0] = part.table->labels[record];
  }

 private:
  struct Subset {
    std::shared_ptr<ImageTable> table;
    std::vector<int64_t> records;  // Empty for all of them.
    int64_t size() const {
      return !records.empty() ? std::ssize(records) : table ? table->size() : 0;
    }
  };

  [[noreturn]] static void refuse_unlabelled(const ImageSource& source) {
    refuse("{} has pixels but no labels. Add a column named 'label'", source.path.string());
  }

  void keep_former_numbers(ImageTable& table, const std::vector<std::string>& former) {
    if (former.empty() || table.class_names.empty()) return;
    for (const std::string& name : table.class_names) {
      if (std::ranges::count(former, name) > 0) continue;
      info_.notes.push_back(fmt::format(
          "The weights were not trained on a class '{}', so all classes are numbered anew.", name));
      return;
    }
    const std::vector<int32_t> numbers = number_classes(table.class_names, former, "").labels;
    for (int32_t& label : table.labels) label = numbers[label];
    table.class_names = former;
  }

  void take_in(const ImageTable& table, const FileRequest& request) {
    const bool first = info_.image.rows == 0;
    ImageShape wanted = first ? request.image : info_.image;
    for (const auto size : {&ImageShape::rows, &ImageShape::cols, &ImageShape::channels}) {
      if (wanted.*size == 0) wanted.*size = table.shape.*size;
    }
    if (wanted != table.shape) {
      refuse("{}: the {}images are {} (rows, columns, channels), but {} {}", request.path,
             first ? "" : "test ", to_string(table.shape),
             first ? "the model takes" : "the training images are", to_string(wanted));
    }
    info_.image = table.shape;
    info_.classes = std::max<int64_t>({info_.classes, request.classes, request.least_classes, 2});
    if (request.classes == 0)
      info_.classes = std::max(info_.classes, std::ssize(table.class_names));
    for (int64_t index = 0; index < table.size(); ++index) {
      const int64_t label = table.labels[index];
      if (request.classes != 0 && label >= request.classes) {
        refuse(
            "{}: the label is {}, but the model has {} classes, numbered 0 to {}. This data needs "
            "a new model with --set classes={}",
            table.where(index), label, request.classes, request.classes - 1,
            *std::max_element(table.labels.begin(), table.labels.end()) + 1);
      }
      info_.classes = std::max(info_.classes, label + 1);
    }
    if (first) info_.class_names = table.class_names;
    if (!info_.class_names.empty()) {
      for (int64_t extra = std::ssize(info_.class_names); extra < info_.classes; ++extra)
        info_.class_names.push_back(std::to_string(extra));
    }
    info_.fingerprint = fingerprint_of(table, info_.fingerprint);
    info_.notes.insert(info_.notes.end(), table.notes.begin(), table.notes.end());
  }

  // Both parts keep the order of the file.
  void split_training_table(const FileRequest& request) {
    test_.table = train_.table;
    const bool other_data = request.trained_on != 0 && request.trained_on != info_.fingerprint;
    if (!request.needs_train && (other_data || !request.holds_out)) {
      train_ = {};
      return;
    }
    const int64_t all = train_.size();
    if (all < 2)
      refuse("{} has one image, which cannot serve both training and testing", request.path);
    const HoldOut held = hold_out(request.path, all, request.seed);
    std::vector<bool> is_held(all);
    for (const int64_t row : held.rows) is_held[row] = true;
    for (int64_t i = 0; i < all; ++i) (is_held[i] ? test_ : train_).records.push_back(i);
    info_.notes.push_back(held.note);
  }

  FileInfo info_;
  Subset train_;
  Subset test_;
};

}  // namespace

std::unique_ptr<FileReader> open_image_files(const FileRequest& request) {
  return std::make_unique<ImageReader>(request);
}

}  // namespace weft
