// A data file that is read all through a run, and so may be cut short or rewritten meanwhile.
#pragma once

#include <sys/stat.h>

#include <atomic>
#include <csignal>
#include <functional>
#include <mutex>
#include <optional>

#include "runtime/files/files.h"

namespace weft {

// It remembers what is read outside check_reads_of(), such as for the data's fingerprint, and later
// compares those parts. Its reads are safe from several threads.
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
  // Reads parts from all over the file, to remember them. A mapped file has done so.
  void sample();
  // From now on each read opens the file, since a process may have only so many open.
  void close() { file_.reset(); }

  // Runs `reads`, and then refuses any watched file that this thread read in it and that no
  // longer has the content that it was opened with. That also takes the place of any other error.
  static void check_reads_of(const std::function<void()>& reads);

 private:
  struct Sample {
    int64_t offset;
    int64_t bytes;
    uint64_t hash;
  };
  static void on_bus_error(int signal, siginfo_t* fault, void* context);
  void note_use() const;
  void check() const;
  bool has_its_samples(const InputFile& file) const;

  std::string name_;
  std::optional<InputFile> file_;
  int64_t size_;
  char* mapping_ = nullptr;
  mutable std::atomic<bool> lost_a_page_ = false;
  mutable std::mutex mutex_;
  mutable struct stat seen_ {};  // When its content was last compared.
  mutable std::vector<Sample> samples_;
  mutable int64_t sampled_bytes_ = 0;
  mutable bool warned_ = false;
};

}  // namespace weft
