// The bytes that hold a file's tokens: on the disk, or in memory if they had to be made.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "runtime/files/watched_file.h"

namespace weft {

// Files are read and not mapped, so that memory grows neither with their size nor with their
// number.
class StoredBytes {
 public:
  // A gzipped file is unpacked into memory.
  explicit StoredBytes(const std::filesystem::path& path);
  StoredBytes(const std::filesystem::path& path, std::string made)
      : name_(path.string()), size_(std::ssize(made)), held_(std::move(made)) {}

  const std::string& name() const { return name_; }
  int64_t size() const { return size_; }
  int64_t bytes_in_memory() const { return std::ssize(held_); }
  // Gives fewer than `count` only at the end. Safe to call from several threads.
  std::string read(int64_t offset, int64_t count) const;
  void close() {
    if (file_) file_->close();
  }

 private:
  std::string name_;
  int64_t size_ = 0;
  std::string held_;
  std::unique_ptr<WatchedFile> file_;
};

}  // namespace weft
