// Reading and writing files, with errors that name the file and the cause.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

struct gzFile_s;

namespace weft {

class ZstdStream;

// A regular file, read at any offset from any thread. Pipes and devices are refused, since reading
// them may never end.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  const std::string& name() const { return name_; }
  int64_t size() const { return size_; }
  int descriptor() const { return descriptor_; }
  struct stat status() const;  // As it is now.
  void read(int64_t offset, void* out, int64_t bytes) const;

 private:
  std::string name_;
  int descriptor_;
  int64_t size_ = 0;
};

// A file read from start to end, and unpacked on the way if its content is gzip or zstd.
class InputStream {
 public:
  explicit InputStream(const std::filesystem::path& path);
  ~InputStream();

  // Gives fewer bytes than asked for only at the end.
  int64_t read(void* out, int64_t bytes);
  // No more than this can come out of the file.
  int64_t size_bound() const;
  bool compressed() const;
  // How many of the file's own bytes have been read.
  int64_t position() const;
  double share_read() const;

 private:
  InputFile file_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> stream_;  // For gzip and for plain files.
  std::unique_ptr<ZstdStream> zstd_;
};

// Is written under a temporary name, and appears whole at commit() or not at all.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void append(std::string_view bytes);
  void overwrite(int64_t offset, std::string_view bytes);
  void commit();
  int64_t size() const { return size_; }
  const std::filesystem::path& temporary_path() const { return temporary_; }

 private:
  [[noreturn]] void fail_to_write() const;

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  int descriptor_;
  int64_t size_ = 0;
};

// Removes what the AtomicFiles of killed processes have left in a folder that is now this one's
// own.
void remove_partial_files(const std::filesystem::path& folder);

// As an AtomicFile.
void write_whole_file(const std::filesystem::path& path, std::string_view bytes);

// The whole file, which is refused if it is longer than `limit`.
std::string read_whole_file(const std::filesystem::path& path, int64_t limit);

// Up to `bytes` from the start, unpacked.
std::string read_head(const std::filesystem::path& path, int64_t bytes = 4096);

// Sorted by name, without hidden files and what archivers and file managers leave behind.
std::vector<std::filesystem::directory_entry> list_folder(const std::filesystem::path& folder);

// Refuses to hold more of `name` in memory than the machine has.
void check_fits_in_memory(std::string_view name, int64_t bytes);

uint64_t hash_bytes(std::string_view bytes, uint64_t seed = 0);

template <class T>
std::string_view bytes_of(const T& values) {
  return {reinterpret_cast<const char*>(std::data(values)),
          std::size(values) * sizeof(*std::data(values))};
}

std::string lower_case(std::string_view text);

// A short piece of a file's content that is safe to print.
std::string printable(std::string_view text, size_t limit = 40);

}  // namespace weft
