// A data file that is read all through a run, and so may be cut short or rewritten meanwhile.
#pragma once

#include <sys/stat.h>

#include <atomic>
#include <csignal>
#include <functional>
#include <mutex>
#include <optional>

#include "layouts/error.h"
#include "runtime/files/files.h"

namespace weft {

class ChangedFile : public InputError {
 public:
  using InputError::InputError;
};

// Its reads are safe from several threads.
class WatchedFile {
 public:
  enum class Access : bool { read, map };

  explicit WatchedFile(const std::filesystem::path& path, Access access = Access::read);
  ~WatchedFile();
  WatchedFile(const WatchedFile&) = delete;
  WatchedFile& operator=(const WatchedFile&) = delete;

  const std::string& name() const { return name_; }
  int64_t size() const { return size_; }
  void read(int64_t offset, void* out, int64_t bytes) const;
  // With Access::map: all of it, which may be larger than memory. Ask anew for each use.
  std::string_view bytes() const;
  // From now on each read opens the file, since a process may have only so many open.
  void close() { file_.reset(); }

  // Runs `reads`, and then throws ChangedFile if any watched file that this thread read in it no
  // longer has the content that it was opened with. That also takes the place of any other error.
  static void check_reads_of(const std::function<void()>& reads);

 private:
  static void on_bus_error(int signal, siginfo_t* fault, void* context);
  void note_use() const;
  void check() const;
  uint64_t digest_of(const InputFile& file) const;

  std::string name_;
  std::optional<InputFile> file_;
  int64_t size_;
  char* mapping_ = nullptr;
  uint64_t digest_;
  mutable std::atomic<bool> lost_a_page_ = false;
  mutable std::mutex mutex_;
  mutable struct stat seen_ {};  // When its content was last compared.
  mutable bool warned_ = false;
};

}  // namespace weft
