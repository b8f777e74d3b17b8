#include "runtime/data/images/image_dataset.h"

#include <array>
#include <utility>

#include "layouts/messages.h"
#include "runtime/data/class_names.h"
#include "runtime/data/field_places.h"
#include "runtime/data/folders.h"
#include "runtime/data/hold_out.h"
#include "runtime/data/images/augment.h"
#include "runtime/data/images/readers.h"
#include "runtime/data/images/sources.h"
#include "runtime/data/optional_key.h"
#include "runtime/data/permutation.h"
#include "runtime/data/pictures/drawing.h"
#include "runtime/data/pictures/thumbnail.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

// Null for images without labels.
std::shared_ptr<ImageTable> read_table(const ImageSource& source, const TableHints& hints) {
  switch (source.format) {
    case ImageFormat::idx: return read_idx(source.path, source.files[1], hints);
    case ImageFormat::lmdb: return read_lmdb(source.path, hints);
    case ImageFormat::csv: return read_csv(source.path, hints);
    case ImageFormat::cifar: return read_cifar(source.files, hints);
    default: return read_class_folders(source.path, hints);
  }
}

class ImageData final : public Dataset, public ListsPictures {
 public:
  ImageData(const DataRequest& request, const ImageReading& how)
      : request_(request),
        how_(how),
        fitting_(Fitting::of(request.sizes)),
        path_(locate_data(request.path)),
        shape_{wanted("rows"), wanted("cols"), wanted("channels")},
        // A trained head is kept if it has room for the data's classes.
        classes_(std::max<int64_t>(wanted("classes"), 2)) {
    ImageSources sources = find_image_sources(path_);
    if (!how.test_path.empty()) {
      if (!sources.train) sources.train = sources.tests[0];
      const ImageSources named = find_image_sources(how.test_path);
      sources.tests = {named.train.value_or(named.tests.empty() ? ImageSource() : named.tests[0])};
    }
    open_splits(std::move(sources));
    if (starts_new_head()) classes_ = 2;
    for (const Subset* part : {&train_, &test_}) {
      if (part->table) take_in(*part->table, part == &train_ || !train_.table);
    }
    const ImageTable& first = *(train_.table ? train_ : test_).table;
    info_.class_names = first.class_names;
    while (!first.class_names.empty() && std::ssize(info_.class_names) < classes_)
      info_.class_names.push_back(std::to_string(info_.class_names.size()));
    add_notes(describe_classes(first.labels, first.class_names));
    const Framing framing = framing_of(shape_, first.size(), [&](int64_t i, std::span<float> to) {
      try {
        read_image(first, i, to);
      } catch (const InputError&) {  // The picture before it then counts twice.
        if (!request.skips_bad_examples) throw;
      }
    });
    info_.saved = {{"dark_background", framing.dark_background ? "true" : "false"},
                   {"figure_share", fmt::format("{}", framing.figure_share)}};
    info_.slow = first.decodes || first.shape != shape_;
    if (!test_.table) split_training_table();

    info_.train_examples = train_.size();
    info_.test_examples = test_.size();
    info_.pads_with_zeros = true;
    const Shape image = {
        {"rows", shape_.rows}, {"cols", shape_.cols}, {"channels", shape_.channels}};
    info_.fields = {{"images", image}, {"labels", {}, DType::i32}};
    for (const Dim& dim : image + Shape{{"classes", classes_}}) {
      if (request.sizes.values().contains(dim.name))
        info_.sizes[dim.name] = static_cast<double>(dim.size);
    }
  }

  DataInfo info() const override { return info_; }

  void read(Split split, int64_t index, int64_t epoch, const Example& example) const override {
    const Subset& part = split == Split::train ? train_ : test_;
    std::vector<float> spare;
    const std::span<float> pixels = place_of(example, "images", values_in(shape_), spare);
    read_image(*part.table, part.record(index), pixels);
    if (split == Split::train && !request_.augment.empty()) {
      augment(pixels, shape_, request_.augment,
              kernels::random_bits(key_for(request_.seed, SeedUse::augment, epoch), index));
    }
    if (example.has("labels"))
      example.integers("labels")[0] = part.table->labels[part.record(index)];
  }

  Preview preview(Split split, int64_t index) const override {
    const Subset& part = split == Split::train ? train_ : test_;
    std::vector<float> pixels(values_in(shape_));
    read_image(*part.table, part.record(index), pixels);
    return {.png = thumbnail(shape_, pixels)};
  }

  PictureLists picture_lists() const override {
    PictureLists lists;
    if (auto list = train_.table ? train_.table->list() : std::nullopt) lists["train"] = *list;
    if (auto list = test_.table != train_.table ? test_.table->list() : std::nullopt)
      lists["test"] = *list;
    return lists;
  }

 private:
  struct Subset {
    std::shared_ptr<ImageTable> table;
    std::vector<int64_t> records;  // Empty for all of them.
    int64_t record(int64_t index) const { return records.empty() ? index : records[index]; }
    int64_t size() const {
      return !records.empty() ? std::ssize(records) : table ? table->size() : 0;
    }
  };

  void read_image(const ImageTable& table, int64_t record, std::span<float> pixels) const {
    if (table.decodes || !fitting_) return table.read(record, pixels);
    Picture stored{table.shape, std::vector<float>(values_in(table.shape))};
    table.read(record, stored.values);
    std::ranges::copy(fit(std::move(stored), shape_, fitting_).values, pixels.begin());
  }

  // A published model that names its classes has a head for those alone. A run's head is kept if it
  // has room.
  bool starts_new_head() const {
    const DataInfo& former = request_.former;
    if (!request_.needs_train || given("classes") > 0 || former.fingerprint != 0) return false;
    const Names& names = train_.table->class_names;
    if (names.empty()) return !former.class_names.empty();
    return names != former.class_names;
  }

  // Zero leaves the key to the data.
  int64_t given(const char* key) const { return count_if_any(request_.sizes, key); }
  // The same, unless the weights were trained with a value.
  int64_t wanted(const char* key) const {
    const auto former = request_.former.sizes.find(key);
    const bool inherits = given(key) == 0 && former != request_.former.sizes.end();
    return inherits ? static_cast<int64_t>(former->second) : given(key);
  }

  void add_notes(const Names& notes) {
    info_.notes.insert(info_.notes.end(), notes.begin(), notes.end());
  }

  [[noreturn]] static void refuse_unlabelled(const ImageSource& source) {
    refuse("{} has images but no labels. {}", source.path.string(),
           source.format == ImageFormat::csv ? "Add a column named 'label'"
                                             : "Put them in a folder for each class");
  }

  void open_splits(ImageSources sources) {
    constexpr const char* kFormatNames[] = {"IDX", "LMDB", "CSV", "CIFAR", "image folders"};
    const ImageFormat format = (sources.train ? *sources.train : sources.tests[0]).format;
    info_.format = kFormatNames[static_cast<int>(format)];
    TableHints hints{shape_, request_.needs_train ? Names() : request_.former.class_names};
    const bool skips = request_.skips_bad_examples;
    const PictureLists former = skips && !request_.resumed_run.empty()
                                    ? read_picture_lists(request_.resumed_run)
                                    : PictureLists();
    const auto open = [&](const ImageSource& source, const std::string& split) {
      return read_table(source, {hints.shape, hints.class_names, split == "test", skips,
                                 former.contains(split) ? &former.at(split) : nullptr});
    };
    const auto open_train = [&](const ImageSource& source) {
      train_.table = open(source, "train");
      if (!train_.table) refuse_unlabelled(source);
      if (request_.needs_train) keep_former_numbers(*train_.table);
      hints = {train_.table->shape, train_.table->class_names};
    };
    if (request_.needs_train && !sources.train) {
      if (sources.tests[0].path != path_)
        refuse("{} has a test split, but no training split", path_.string());
      sources.train = std::exchange(sources.tests, {})[0];
    }
    if (request_.needs_train) open_train(*sources.train);
    for (const ImageSource& source : sources.tests) {
      if (test_.table) {
        sources.passed_over.add(source.path, "a second split for testing");
      } else if ((test_.table = open(source, "test"))) {
        if (train_.table) add_notes({split_note("training split", sources.train->files, path_)});
        add_notes({split_note("test split", source.files, path_)});
      } else {
        if (!sources.train) refuse_unlabelled(source);
        add_notes({fmt::format("{} has no labels, so it is passed over.", source.path.string())});
      }
    }
    if (!test_.table && !train_.table) open_train(*sources.train);
    if (!test_.table) add_notes({split_note("data", sources.train->files, path_)});
    add_notes(sources.passed_over.notes(path_));
  }

  void keep_former_numbers(ImageTable& table) {
    const Names& former = request_.former.class_names;
    if (former.empty() || table.class_names.empty()) return;
    for (const std::string& name : table.class_names) {
      if (std::ranges::count(former, name) > 0) continue;
      return add_notes({fmt::format(
          "The weights were not trained on a class '{}', so all classes are numbered anew.",
          name)});
    }
    table.renumber(former, "");
  }

  void take_in(ImageTable& table, bool first) {
    table.fitting = fitting_;
    if (how_.needs_bytes && table.divisor != 255)
      refuse("{} holds pixels that are scaled already, and this model takes them from 0 to 255",
             path_.string());
    for (const auto size : {&ImageShape::rows, &ImageShape::cols, &ImageShape::channels}) {
      if (shape_.*size == 0) shape_.*size = table.shape.*size;
    }
    const bool is_picture = table.shape.channels == 1 || table.shape.channels == 3;
    if (shape_ != table.shape && !(fitting_ && is_picture)) {
      refuse("{}: the {}images are {} (rows, columns, channels), but {} {}", path_.string(),
             first ? "" : "test ", to_string(table.shape),
             first ? "the model takes" : "the training images are", to_string(shape_));
    }
    if (!first && train_.table->class_names.empty() && !table.class_names.empty()) {
      refuse("{}: the class is '{}', but the training data numbers its classes", table.where(0),
             shown(table.class_names[table.labels[0]]));
    }
    const auto largest = std::ranges::max_element(table.labels);
    if (const int64_t fixed = given("classes"); fixed == 0) {
      classes_ = std::max({classes_, *largest + int64_t{1}, std::ssize(table.class_names)});
    } else if (*largest >= fixed) {
      const auto bad = std::ranges::find_if(table.labels, [&](int32_t n) { return n >= fixed; });
      refuse(
          "{}: the label is {}, but the model has {} classes, numbered 0 to {}. This data needs "
          "a new model with --set classes={}",
          table.where(bad - table.labels.begin()), *bad, fixed, fixed - 1, *largest + 1);
    }
    const std::array<uint64_t, 4> facts = {table.digest, static_cast<uint64_t>(shape_.rows),
                                           static_cast<uint64_t>(shape_.cols),
                                           hash_bytes(bytes_of(table.labels))};
    info_.fingerprint = hash_bytes(bytes_of(facts), info_.fingerprint);
    add_notes(table.notes);
  }

  // Both parts keep the order of the file. A model is tested on all of any data but its own.
  void split_training_table() {
    test_.table = train_.table;
    const uint64_t trained_on = request_.former.fingerprint;
    const bool other_data = trained_on != 0 && trained_on != info_.fingerprint;
    if (!request_.needs_train && (other_data || !request_.holds_out)) {
      train_ = {};
      return;
    }
    const int64_t all = train_.size();
    if (all < 2)
      refuse("{} has one image, which cannot serve both training and testing", path_.string());
    const HoldOut held = hold_out(path_.string(), all, request_.seed);
    std::vector<bool> is_held(all);
    for (const int64_t row : held.rows) is_held[row] = true;
    for (int64_t i = 0; i < all; ++i) (is_held[i] ? test_ : train_).records.push_back(i);
    add_notes({held.note});
  }

  DataRequest request_;
  ImageReading how_;
  Fitting fitting_;
  std::filesystem::path path_;
  ImageShape shape_;
  int64_t classes_;
  DataInfo info_;
  Subset train_;
  Subset test_;
};

}  // namespace

std::unique_ptr<Dataset> open_images(const DataRequest& request) {
  return open_images_as(request, {});
}

std::unique_ptr<Dataset> open_images_as(const DataRequest& request, const ImageReading& how) {
  return std::make_unique<ImageData>(request, how);
}

}  // namespace weft
