#include "runtime/data/arrays/arrays.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <optional>

#include "layouts/messages.h"
#include "runtime/data/arrays/npy.h"
#include "runtime/data/example_parts.h"
#include "runtime/data/hold_out.h"
#include "runtime/data/passed_over.h"
#include "runtime/data/split_names.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

// By the field's name.
using ArrayPaths = std::map<std::string, fs::path>;

// For the field "x", the split that a name like "X_train.npy" or "train-x.npy" gives, which for
// "x.npy" is unknown. Nothing if the file is not that field's.
std::optional<Role> role_for(const fs::path& file, const std::string& field) {
  const Names words = words_of(file.stem().string());
  const Names own = words_of(field);
  if (words == own) return Role::unknown;
  if (words.size() != own.size() + 1) return std::nullopt;
  for (const size_t start : {0, 1}) {
    const Role role = role_of(start == 0 ? words.back() : words.front());
    if (role != Role::unknown && std::equal(own.begin(), own.end(), words.begin() + start))
      return role;
  }
  return std::nullopt;
}

class ArrayFinder {
 public:
  ArrayFinder(const fs::path& folder, const Fields& fields) : fields_(fields) {
    for (const fs::directory_entry& entry : list_folder(folder)) {
      const Role role = role_of(entry.path().filename().string());
      if (!entry.is_directory()) {
        consider(entry.path(), Role::unknown);
      } else if (role != Role::unknown) {
        for (const fs::directory_entry& inner : list_folder(entry)) consider(inner.path(), role);
      } else {
        passed_over.add(entry, "a folder that is named for no split");
      }
    }
  }

  std::map<Role, ArrayPaths> by_role;
  PassedOver passed_over;
  Names other_arrays;  // Those of no field.

 private:
  void consider(const fs::path& file, Role of_folder) {
    const std::string extension = lower_case(file.extension().string());
    if (extension != ".npy" && extension != ".npz") return passed_over.add(file, "not a .npy file");
    const Field* field = nullptr;
    Role role = Role::unknown;
    for (const Field& candidate : fields_) {
      const std::optional<Role> found = role_for(file, candidate.name);
      // Of two fields that a file could be, such as "mask" and "train_mask", the longer has it.
      if (!found || (field != nullptr && field->name.size() >= candidate.name.size())) continue;
      field = &candidate;
      role = of_folder == Role::unknown ? *found : of_folder;
    }
    if (extension == ".npz" || field == nullptr) {
      other_arrays.push_back(file.string());
      return passed_over.add(file, "not the .npy file of any field");
    }
    const auto [earlier, is_new] = by_role[role].emplace(field->name, file);
    if (!is_new) {
      refuse("{} and {} both hold the field '{}' of one split. Remove one",
             earlier->second.string(), file.string(), field->name);
    }
  }

  const Fields& fields_;
};

class Arrays final : public Dataset, public ReadsParts {
 public:
  Arrays(const DataRequest& request, const Fields& fields, const Names& optional)
      : request_(request), fields_(fields) {
    if (request.path.empty()) refuse("--data is missing: name a folder of .npy files");
    if (std::error_code ignored; !fs::is_directory(request.path, ignored)) {
      refuse("{} is no folder. This task reads a folder with a .npy file for each field: {}",
             request.path, join(file_names()));
    }
    ArrayFinder found(request.path, fields);
    std::map<Role, ArrayPaths>& by_role = found.by_role;
    const Role train = by_role.contains(Role::train) ? Role::train : Role::unknown;
    const Role test = by_role.contains(Role::validation) ? Role::validation : Role::test;
    const bool has_test = by_role.contains(test);
    if (request.needs_train || !has_test)
      train_ = open_split(by_role[train], has_test ? " for its training split" : "", optional,
                          found.other_arrays);
    if (has_test)
      test_ = open_split(by_role[test], " for its test split", optional, found.other_arrays);
    for (const auto& [role, paths] : by_role) {
      if (role == train || role == test) continue;
      for (const auto& entry : paths)
        found.passed_over.add(entry.second, "in neither of the splits that are used");
    }
    note_split(has_test ? "training split" : "data", train_);
    note_split("test split", test_);
    std::ranges::move(found.passed_over.notes(request.path), std::back_inserter(info_.notes));
    info_.format = ".npy arrays";
    info_.train_examples = examples_in(train_);
    info_.test_examples = examples_in(test_);
    if (!has_test) split_training_files();
    fingerprint_large_examples();
  }

  DataInfo info() const override { return info_; }

  void read(Split split, int64_t index, int64_t /*epoch*/, const Example& example) const override {
    Fields fields = fields_;
    for (Field& field : fields) {
      if (shapes_.contains(field.name)) field.shape = shapes_.at(field.name);
    }
    read_parts(split, index, whole_example(fields), example);
  }

  void read_parts(Split split, int64_t index, const ExampleParts& parts,
                  const Example& example) const override {
    const int64_t row = row_of(split, index);
    const Files& files = split == Split::train ? train_ : test_;
    for (size_t f = 0; f < fields_.size(); ++f) {
      const std::string& name = fields_[f].name;
      if (!files.contains(name)) continue;
      const NpyFile& file = *files.at(name);
      fields_[f].type == DType::i32
          ? read_box(file, row, shapes_.at(name), parts[f], example.integers(name))
          : read_box(file, row, shapes_.at(name), parts[f], example.floats(name));
    }
  }

 private:
  // Stretch by stretch, each as long as the box's elements are neighbours.
  template <class Value>
  static void read_box(const NpyFile& file, int64_t row, const Shape& shape, const Box& box,
                       std::span<Value> out) {
    int64_t length = 1;
    for (int d = shape.rank() - 1; d >= 0; --d) {
      length *= box[d].size();
      if (box[d].size() < shape[d].size) break;
    }
    for (int64_t at = 0; at < std::ssize(out); at += length) {
      int64_t first = 0, rest = at, stride = 1;
      for (int d = shape.rank() - 1; d >= 0; rest /= box[d].size(), stride *= shape[d--].size)
        first += (box[d].begin + rest % box[d].size()) * stride;
      file.read(row, out.subspan(at, length), first);
    }
  }

  using Files = std::map<std::string, std::shared_ptr<const NpyFile>>;

  static int64_t examples_in(const Files& files) {
    return files.empty() ? 0 : files.begin()->second->examples();
  }

  void note_split(const char* split, const Files& files) {
    std::vector<fs::path> paths;
    for (const auto& entry : files) paths.emplace_back(entry.second->name());
    if (!paths.empty()) info_.notes.push_back(split_note(split, paths, request_.path));
  }

  Names file_names() const {
    Names names;
    for (const Field& field : fields_) names.push_back(field.name + ".npy");
    return names;
  }

  Files open_split(const ArrayPaths& paths, const char* split, const Names& optional,
                   const Names& others) {
    Files files;
    for (const Field& field : fields_) {
      const auto path = paths.find(field.name);
      if (path == paths.end() && std::ranges::count(optional, field.name) > 0) continue;
      if (path == paths.end()) {
        refuse(
            "{0} has no {1}.npy{2}.{3} Save each field with numpy.save, as "
            "{1}.npy, train/{1}.npy or {1}_train.npy",
            request_.path, field.name, split,
            others.empty() ? "" : fmt::format(" It has {}.", printable(join(others), 300)));
      }
      const auto file = std::make_shared<const NpyFile>(path->second);
      if (!files.empty() && file->examples() != examples_in(files)) {
        refuse("{} has {} examples, but {} has {}", file->name(), file->examples(),
               files.begin()->second->name(), examples_in(files));
      }
      take_shape(field, *file);
      files[field.name] = file;
    }
    return files;
  }

  // Dimensions of size 1 may be missing or extra, as in labels of the shape (N, 1).
  void take_shape(const Field& field, const NpyFile& file) {
    std::vector<int64_t> found = file.example_shape();
    const auto rank = static_cast<size_t>(field.shape.rank());
    while (found.size() > rank && std::ranges::count(found, 1) > 0)
      found.erase(std::ranges::find(found, 1));
    found.resize(std::max(found.size(), rank), 1);
    Shape wanted;
    for (const Dim& dim : field.shape) {
      const auto key = request_.sizes.values().find(dim.name);
      const bool open = key != request_.sizes.values().end() && key->second == 0;
      if (open) info_.sizes.emplace(dim.name, found[wanted.rank()]);
      wanted.push_back({dim.name, open ? static_cast<int64_t>(info_.sizes[dim.name]) : dim.size});
    }
    shapes_[field.name] = wanted;
    std::vector<int64_t> sizes = wanted.sizes();
    std::erase(sizes, 1);
    std::erase(found, 1);
    if (sizes != found) {
      refuse("{} has examples of the shape [{}], but the field '{}' is {}", file.name(),
             fmt::join(file.example_shape(), ", "), field.name, to_string(wanted));
    }
  }

  // The files that the weights were trained on keep their hold-out, whatever the seed is now.
  // Testing on others takes all of them.
  void split_training_files() {
    test_ = train_;
    const int64_t all = info_.train_examples;
    const std::string key = "hold-out of " + digest();
    const auto former = request_.former.saved.find(key);
    const bool known = former != request_.former.saved.end();
    if (!request_.needs_train && !(known && request_.holds_out)) {
      std::swap(info_.train_examples, info_.test_examples);
      return;
    }
    const uint64_t seed =
        known ? std::strtoull(former->second.c_str(), nullptr, 10) : request_.seed;
    info_.saved[key] = std::to_string(seed);
    if (all < 2)
      refuse("{} has one example, which cannot serve both training and testing", request_.path);
    HoldOut held = hold_out(request_.path, all, seed);
    held_ = std::move(held.rows);
    info_.test_examples = std::ssize(held_);
    info_.train_examples -= info_.test_examples;
    info_.notes.push_back(held.note);
  }

  // weft would otherwise hash some whole examples on every node, as it did for runs without the
  // mark.
  void fingerprint_large_examples() {
    constexpr int64_t kLarge = 1 << 18;
    constexpr const char* kMark = "fingerprint of stretches";
    const bool large = std::ranges::any_of(
        shapes_, [](const auto& entry) { return entry.second.elements() >= kLarge; });
    if (!large || (request_.resumes && !request_.former.saved.contains(kMark))) return;
    info_.saved[kMark] = "true";
    info_.fingerprint = hash_bytes(bytes_of(held_));
    for (const Files* files : {&train_, &test_}) {
      for (const auto& entry : *files) info_.fingerprint = entry.second->digest(info_.fingerprint);
    }
  }

  // Of the start of each file, which has its shape and first values.
  std::string digest() const {
    uint64_t hash = 0;
    for (const auto& entry : train_)
      hash = hash_bytes(read_head(entry.second->name(), 1 << 16), hash);
    return std::to_string(hash);
  }

  int64_t row_of(Split split, int64_t index) const {
    if (held_.empty()) return index;
    return split == Split::test ? held_[index] : training_row(held_, index);
  }

  DataRequest request_;
  Fields fields_;
  std::map<std::string, Shape> shapes_;  // Of the fields, with the sizes that the files decide.
  DataInfo info_;
  Files train_, test_;
  std::vector<int64_t> held_;  // The rows that are held out for testing, ascending.
};

}  // namespace

std::unique_ptr<Dataset> open_arrays(const DataRequest& request, const Fields& fields,
                                     const Names& optional) {
  return std::make_unique<Arrays>(request, fields, optional);
}

}  // namespace weft
