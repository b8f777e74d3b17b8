#include "runtime/data/text/stored_bytes.h"

#include <algorithm>

namespace weft {

StoredBytes::StoredBytes(const std::filesystem::path& path) : name_(path.string()) {
  InputStream stream(path);
  if (!stream.compressed()) {
    file_ = std::make_unique<WatchedFile>(path);
    size_ = file_->size();
    return;
  }
  std::string chunk(1 << 20, '\0');
  while (const int64_t got = stream.read(chunk.data(), std::ssize(chunk))) {
    check_fits_in_memory(name_, 2 * std::ssize(held_));
    held_.append(chunk, 0, got);
  }
  size_ = std::ssize(held_);
}

std::string StoredBytes::read(int64_t offset, int64_t count) const {
  count = std::min(count, size_ - offset);
  if (count <= 0) return {};
  if (!held_.empty()) return held_.substr(offset, count);
  std::string bytes(count, '\0');
  file_->read(offset, bytes.data(), count);
  return bytes;
}

}  // namespace weft
