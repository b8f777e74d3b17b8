#include "runtime/files/log_file.h"

#include <fcntl.h>

#include <algorithm>

#include "runtime/files/file_errors.h"
#include "runtime/files/files.h"

namespace weft {

LogFile::LogFile(std::filesystem::path path, int64_t kept) : path_(std::move(path)), size_(kept) {
  patiently([&] {
    reopen();
    if (ftruncate(file_.get(), size_) != 0) fail_to_write();
  });
}

void LogFile::reopen() {
  file_ = Descriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  if (!file_) fail_to_write();
}

// A stale descriptor stays so, and the next try opens another.
void LogFile::fail_to_write() {
  const Descriptor stale = std::move(file_);
  throw_errno<Error>("cannot write", path_);
}

void LogFile::append(std::string_view bytes) {
  patiently([&] {
    if (!file_) reopen();
    while (!bytes.empty()) {
      const ssize_t put = pwrite(file_.get(), bytes.data(), bytes.size(), size_);
      if (put < 0 && errno == EINTR) continue;
      if (put < 0) fail_to_write();
      bytes.remove_prefix(put);
      size_ += put;
    }
  });
}

void for_each_line(const std::filesystem::path& path,
                   const std::function<void(const std::string&)>& visit) {
  constexpr int64_t kChunk = 1 << 20;
  std::string line, chunk;
  for (int64_t at = 0;; at += std::ssize(chunk)) {
    patiently([&] {
      chunk.clear();
      if (!exists(path)) return;
      const InputFile file(path);
      chunk.resize(std::clamp<int64_t>(file.size() - at, 0, kChunk));
      file.read(at, chunk.data(), std::ssize(chunk));
    });
    if (chunk.empty()) return;
    for (const char c : chunk) {
      if (c != '\n') {
        line += c;
        continue;
      }
      visit(line);
      line.clear();
    }
  }
}

}  // namespace weft
