#include "runtime/data/images/folder.h"

#include "layouts/messages.h"
#include "runtime/data/images/class_names.h"
#include "runtime/data/images/resample.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr int kDeepestClassFolder = 4;
constexpr int64_t kHashedPictures = 256;

bool is_other_picture(const fs::path& path) {
  const std::string extension = lower_case(path.extension().native());
  return extension == ".bmp" || extension == ".gif" || extension == ".tif" ||
         extension == ".tiff" || extension == ".webp" || extension == ".heic" ||
         extension == ".avif" || extension == ".pgm" || extension == ".ppm";
}

class FolderTable : public ImageTable {
 public:
  FolderTable(const fs::path& root, const TableHints& hints) : root_(root) {
    std::vector<std::string> names;
    for (const auto& entry : list_folder(root)) {
      std::error_code unreadable;
      if (!entry.is_directory(unreadable)) continue;
      const std::string name = entry.path().filename().string();
      add_pictures(name, 0);
      if (starts_.size() == labels.size()) continue;
      labels.resize(starts_.size(), static_cast<int32_t>(names.size()));
      names.push_back(name);
    }
    if (labels.empty()) refuse("{} has no PNG or JPEG pictures in folders", root.string());
    if (skipped_ > 0) {
      notes.push_back(
          fmt::format("{} has {} pictures that are neither PNG nor JPEG, which are not used.",
                      root.string(), format_count(skipped_)));
    }
    const ClassNumbers numbers = number_classes(names, hints.class_names, root.string());
    for (int32_t& label : labels) label = numbers.labels[label];
    class_names = numbers.names;

    shape = choose_shape(
        size(), [&](int64_t i) { return decode_picture(content(i), FolderTable::where(i)); },
        hints.shape, root.string(), notes);
    check_shape(shape, root.string());
    decodes = true;
    digest = hash_bytes(paths_);
    const int64_t samples = std::min(size(), kHashedPictures);
    for (int64_t i = 0; i < samples; ++i)
      digest = hash_bytes(content(i * size() / samples), digest);
  }

  void read(int64_t index, std::span<float> pixels) const override {
    decode_to_shape(content(index), where(index), shape, pixels);
  }

  std::string where(int64_t index) const override {
    return (root_ / &paths_[starts_[index]]).string();
  }

 private:
  std::string content(int64_t index) const {
    return read_whole_file(FolderTable::where(index), kMaxPictureBytes);
  }

  void add_pictures(const std::string& folder, int depth) {
    for (const auto& entry : list_folder(root_ / folder)) {
      const std::string path = folder + "/" + entry.path().filename().native();
      std::error_code unreadable;
      if (is_picture_file(entry)) {
        starts_.push_back(paths_.size());
        paths_.append(path).push_back('\0');
      } else if (entry.is_directory(unreadable)) {
        // A link may lead back to a folder that has been read.
        if (depth < kDeepestClassFolder && !entry.is_symlink(unreadable))
          add_pictures(path, depth + 1);
      } else if (is_other_picture(entry.path())) {
        ++skipped_;
      }
    }
  }

  fs::path root_;
  std::string paths_;  // Relative to the root, each ended by a zero.
  std::vector<size_t> starts_;
  int64_t skipped_ = 0;
};

}  // namespace

std::unique_ptr<ImageTable> read_class_folders(const fs::path& folder, const TableHints& hints) {
  return std::make_unique<FolderTable>(folder, hints);
}

}  // namespace weft
