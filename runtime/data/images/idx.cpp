// IDX, the format of MNIST: a file of images and a file of labels, each gzipped or not.
#include <fmt/ranges.h>

#include <bit>

#include "layouts/messages.h"
#include "runtime/data/images/readers.h"
#include "runtime/files/files.h"
#include "runtime/files/format.h"

namespace weft {
namespace {

enum Type : uint8_t { kU8 = 0x08, kI8 = 0x09, kI16 = 0x0B, kI32 = 0x0C, kF32 = 0x0D, kF64 = 0x0E };

constexpr int64_t kChunkValues = 1 << 18;

double decode(uint8_t type, const uint8_t* bytes) {
  uint64_t bits = 0;
  for (int i = 0; i < idx_value_bytes(type); ++i) bits = bits << 8 | bytes[i];
  switch (type) {
    case kI8: return static_cast<int8_t>(bits);
    case kI16: return static_cast<int16_t>(bits);
    case kI32: return static_cast<int32_t>(bits);
    case kF32: return std::bit_cast<float>(static_cast<uint32_t>(bits));
    case kF64: return std::bit_cast<double>(bits);
    default: return static_cast<double>(bits);
  }
}

class IdxFile {
 public:
  explicit IdxFile(const std::filesystem::path& path) : name(path.string()), stream_(path) {
    const std::string head = read_head(path, 4);
    if (head.size() < 4 || idx_value_bytes(head[2]) == 0) refuse("{} is not an IDX file", name);
    const int dimensions = static_cast<uint8_t>(head[3]);
    type = head[2];
    std::vector<uint8_t> header(4 + 4 * dimensions);
    if (stream_.read(header.data(), std::ssize(header)) < std::ssize(header))
      refuse("{} is cut short within its header", name);
    double bytes = idx_value_bytes(type);
    for (int d = 1; d <= dimensions; ++d) {
      sizes.push_back(static_cast<uint32_t>(static_cast<int64_t>(decode(kI32, &header[4 * d]))));
      bytes *= static_cast<double>(sizes.back());
    }
    if (bytes == 0) refuse("{} is empty: its header lists no data", name);
    if (bytes > static_cast<double>(stream_.size_bound())) refuse_as_short();
    values = static_cast<int64_t>(bytes) / idx_value_bytes(type);
  }

  // Passes the stored bytes to `take`, some whole values at a time.
  template <class Take>
  void read_chunks(Take take) {
    std::vector<uint8_t> chunk;
    for (int64_t left = values; left > 0; left -= kChunkValues) {
      chunk.resize(std::min(left, kChunkValues) * idx_value_bytes(type));
      if (stream_.read(chunk.data(), std::ssize(chunk)) < std::ssize(chunk)) refuse_as_short();
      take(chunk);
    }
    char more = 0;
    stream_.read(&more, 1);  // gzip's checksum is tested at the end.
  }

  template <class Take>
  void read_values(Take take) {
    read_chunks([&](const std::vector<uint8_t>& chunk) {
      for (size_t at = 0; at < chunk.size(); at += idx_value_bytes(type))
        take(decode(type, &chunk[at]));
    });
  }

  std::string name;
  uint8_t type = 0;
  std::vector<int64_t> sizes;
  int64_t values = 0;

 private:
  [[noreturn]] void refuse_as_short() const {
    refuse(
        "{} is cut short: it does not hold the {} values that its header promises. Download or "
        "copy it again",
        name, fmt::join(sizes, "x"));
  }

  InputStream stream_;
};

class IdxTable : public MemoryTable {
 public:
  IdxTable(IdxFile& images, IdxFile& label_file, const TableHints& hints)
      : labels_name_(label_file.name) {
    if (images.sizes.size() < 2) refuse("{} holds a list of numbers, not images", images.name);
    if (label_file.values != label_file.sizes[0])
      refuse("{} holds more than one number an image, so these are not labels", labels_name_);
    if (images.sizes[0] != label_file.sizes[0]) {
      refuse("{} has {} images, but {} has {} labels", images.name, format_count(images.sizes[0]),
             labels_name_, format_count(label_file.sizes[0]));
    }
    const StoredShape stored = interpret_dimensions({images.sizes.begin() + 1, images.sizes.end()},
                                                    hints.shape, images.name);
    check_fits_in_memory(images.name,
                         images.values * (images.type == kU8 ? 1 : 4) + 4 * label_file.values);
    label_file.read_values([&](double value) {
      if (to_label(value) < 0) refuse_label(IdxTable::where(size()), fmt::format("{}", value));
      labels.push_back(to_label(value));
    });
    if (images.type == kU8) {
      bytes_.reserve(images.values);
      images.read_chunks([&](const std::vector<uint8_t>& chunk) {
        bytes_.insert(bytes_.end(), chunk.begin(), chunk.end());
      });
    } else {
      floats_.reserve(images.values);
      images.read_values([&](double value) {
        if (!(std::abs(value) < 1e30)) {
          refuse("{}, record {}: a pixel is {}", images.name,
                 std::ssize(floats_) / values_in(stored.shape) + 1, value);
        }
        floats_.push_back(static_cast<float>(value));
      });
    }
    finish(images.name, stored);
  }

  std::string where(int64_t index) const override {
    return fmt::format("{}, record {}", labels_name_, index + 1);
  }

 private:
  std::string labels_name_;
};

}  // namespace

std::unique_ptr<ImageTable> read_idx(const std::filesystem::path& images,
                                     const std::filesystem::path& labels, const TableHints& hints) {
  IdxFile image_file(images);
  IdxFile label_file(labels);
  return std::make_unique<IdxTable>(image_file, label_file, hints);
}

}  // namespace weft
