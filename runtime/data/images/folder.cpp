// A folder with one folder of pictures for each class. Only the names are kept in memory.
#include "layouts/messages.h"
#include "runtime/data/class_names.h"
#include "runtime/data/folders.h"
#include "runtime/data/images/readers.h"
#include "runtime/data/pictures/resample.h"
#include "runtime/files/files.h"
#include "runtime/files/format.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kHashedPictures = 256;

class FolderTable : public ImageTable {
 public:
  explicit FolderTable(const fs::path& root) : root_(root / "") {
    PassedOver passed_over;
    for (const auto& entry : list_folder(root)) {
      if (!is_folder(entry)) {
        std::error_code broken;
        passed_over.add(
            entry, entry.exists(broken) ? "outside the folders of the classes" : "a broken link");
        continue;
      }
      walk_files(entry, passed_over, [&](const fs::directory_entry& file) {
        const std::string why = why_no_picture(file);
        why.empty() ? add(file) : passed_over.add(file, why);
        return true;
      });
      if (starts_.size() == labels.size()) {
        passed_over.add(entry, "a folder without pictures that weft reads, and so no class");
        continue;
      }
      labels.resize(starts_.size(), static_cast<int32_t>(class_names.size()));
      class_names.push_back(entry.path().filename().string());
    }
    if (labels.empty()) refuse("{} has no pictures in folders", root.string());
    notes = passed_over.notes(root.parent_path());
  }

  // Lists the pictures that have gone again, unless the folder is no longer the one of `former`.
  void take_back(const PictureList& former) {
    std::vector<size_t> starts;
    std::vector<int32_t> former_labels;
    size_t found = 0;
    for (size_t at = 0; at < former.paths.size(); at = former.paths.find('\0', at) + 1) {
      if (former.paths.back() != '\0') return;
      const std::string_view path = &former.paths[at];
      if (found < starts_.size() && path == &paths_[starts_[found]]) ++found;
      const auto name = std::ranges::lower_bound(class_names, path.substr(0, path.find('/')));
      if (name == class_names.end() || !path.starts_with(*name + "/")) return;
      starts.push_back(at);
      former_labels.push_back(static_cast<int32_t>(name - class_names.begin()));
    }
    if (found < starts_.size() || 2 * found < starts.size()) return;
    if (found < starts.size()) {
      notes.push_back(fmt::format("{} of the run's pictures in {} are gone, and are skipped.",
                                  starts.size() - found, root_));
    }
    paths_ = former.paths;
    starts_ = std::move(starts);
    labels = std::move(former_labels);
  }

  void look_at_pictures(const TableHints& hints, const std::string& name) {
    choose_shape([&](int64_t i) { return decode_picture(content(i), where(i)); }, hints.shape, name,
                 hints.skips_bad);
    digest = hash_bytes(paths_);
    const int64_t samples = std::min(size(), kHashedPictures);
    for (int64_t i = 0; i < samples; ++i) {
      try {
        const std::string bytes = content(i * size() / samples);
        digest = hash_bytes(bytes, digest);
        samples_.push_back(hash_bytes(bytes));
      } catch (const InputError&) {
        if (!hints.skips_bad) throw;
        samples_.push_back(0);
      }
    }
    if (hints.former != nullptr && is_nearly(*hints.former)) digest = hints.former->digest;
  }

  std::optional<PictureList> list() const override { return PictureList{paths_, samples_, digest}; }

  void read(int64_t index, std::span<float> pixels) const override {
    decode_to_shape(content(index), where(index), shape, fitting, pixels);
  }

  std::string where(int64_t index) const override { return root_ + &paths_[starts_[index]]; }

 private:
  // A few pictures may have been repaired or spoilt.
  bool is_nearly(const PictureList& former) const {
    if (paths_ != former.paths || samples_.size() != former.samples.size()) return false;
    size_t changed = 0;
    for (size_t i = 0; i < samples_.size(); ++i)
      changed += samples_[i] != 0 && samples_[i] != former.samples[i] ? 1 : 0;
    return changed <= 1 + samples_.size() / 20;
  }

  void add(const fs::path& picture) {
    starts_.push_back(paths_.size());
    paths_.append(picture.native(), root_.size()).push_back('\0');
  }

  std::string content(int64_t index) const {
    return read_whole_file(where(index), kMaxPictureBytes);
  }

  std::string root_;
  std::string paths_;  // Relative to the root, each ended by a zero.
  std::vector<size_t> starts_;
  std::vector<uint64_t> samples_;
};

}  // namespace

// A picture's name saves opening it, which for a million files takes minutes. Its content still
// decides how it is decoded.
std::string why_no_picture(const fs::directory_entry& entry) {
  const std::string extension = lower_case(entry.path().extension().native());
  for (const char* usual : {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".jpe", ".jfif"}) {
    if (extension == usual) return {};
  }
  if (extension == ".gz") return "gzipped; unpack it first";
  try {
    const Recognized file = recognize(entry);
    return is_picture(file.format) ? "" : describe(file);
  } catch (const InputError&) {
    return "a broken link, or a file that cannot be read";
  }
}

std::unique_ptr<ImageTable> read_class_folders(const fs::path& folder, const TableHints& hints) {
  auto table = std::make_unique<FolderTable>(folder);
  if (hints.former != nullptr) table->take_back(*hints.former);
  const Names& names = table->class_names;
  // A test split may keep all its pictures in one folder that is no class, such as val/images.
  if (hints.for_testing && names.size() == 1 && !is_class_number(names[0]) &&
      std::ranges::count(hints.class_names, names[0]) == 0) {
    return nullptr;
  }
  table->renumber(hints.class_names, folder.string());
  table->look_at_pictures(hints, folder.string());
  return table;
}

}  // namespace weft
