// Files that grow all through a run. One passing error of the file system harms none of them.
#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

#include "runtime/cluster/descriptor.h"

namespace weft {

class LogFile {
 public:
  // Makes the file, or cuts it back to its first `kept` bytes.
  LogFile(std::filesystem::path path, int64_t kept);
  void append(std::string_view bytes);

 private:
  void reopen();
  [[noreturn]] void fail_to_write();

  std::filesystem::path path_;
  int64_t size_;
  Descriptor file_;
};

// Calls `visit` with each whole line, without its end. A missing file has none.
void for_each_line(const std::filesystem::path& path,
                   const std::function<void(const std::string&)>& visit);

}  // namespace weft
