// CIFAR's binary files, which are records of a label and the pixels, without a header. CIFAR-100
// has a coarse label before the fine one that is used here.
#include <map>
#include <sstream>

#include "layouts/messages.h"
#include "runtime/data/images/readers.h"
#include "runtime/files/format.h"
#include "runtime/files/text_stream.h"

namespace weft {
namespace {

class CifarTable : public MemoryTable {
 public:
  CifarTable(const std::vector<std::filesystem::path>& files, const TableHints& hints) {
    const bool fine = recognize(files[0]).format == Format::cifar100;
    for (const std::filesystem::path& file : files) add_file(file, fine ? 2 : 1, fine ? 100 : 10);
    finish(files[0].string(), {{32, 32, 3}, true});
    const auto list = files[0].parent_path() / (fine ? "fine_label_names.txt" : "batches.meta.txt");
    if (std::error_code ignored; !std::filesystem::exists(list, ignored)) return;
    std::istringstream lines(with_plain_line_ends(read_text_file(list, 1 << 16)));
    for (std::string name; std::getline(lines >> std::ws, name);)
      class_names.push_back(name.substr(0, name.find_last_not_of(" \t") + 1));
    if (std::ranges::max(labels) >= std::ssize(class_names)) {
      refuse("{} names {} classes, but there is a label {}", list.string(), class_names.size(),
             std::ranges::max(labels));
    }
    if (!hints.class_names.empty()) renumber(hints.class_names, list.string());
  }

  std::string where(int64_t index) const override {
    const auto& [first, name] = *std::prev(names_.upper_bound(index));
    return fmt::format("{}, record {}", name, index - first + 1);
  }

 private:
  void add_file(const std::filesystem::path& path, int label_bytes, int classes) {
    names_[size()] = path.string();
    InputStream stream(path);
    std::vector<uint8_t> record(label_bytes + kCifarPixels);
    while (const int64_t got = stream.read(record.data(), std::ssize(record))) {
      if (got < std::ssize(record))
        refuse("{}: the file is cut short. Download or copy it again", CifarTable::where(size()));
      const int label = record[label_bytes - 1];
      if (label >= classes) {
        refuse("{}: the label is {}, so the file is damaged, or is not CIFAR-{}",
               CifarTable::where(size()), label, classes);
      }
      if (size() % 1024 == 0) check_fits_in_memory(path.string(), 2 * std::ssize(bytes_));
      labels.push_back(label);
      bytes_.insert(bytes_.end(), record.begin() + label_bytes, record.end());
    }
  }

  std::map<int64_t, std::string> names_;  // Of the files, by their first image.
};

}  // namespace

std::unique_ptr<ImageTable> read_cifar(const std::vector<std::filesystem::path>& files,
                                       const TableHints& hints) {
  return std::make_unique<CifarTable>(files, hints);
}

}  // namespace weft
