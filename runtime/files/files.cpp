#include "runtime/files/files.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "layouts/messages.h"
#include "runtime/files/file_errors.h"
#include "runtime/files/zstd_stream.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kBestDeflateRatio = 1032;
constexpr int64_t kBestZstdRatio = 32768;
// The temporary names of AtomicFile.
constexpr const char* kPartialPattern = ".*.????????.partial";

// An error that passes is met here and in list_folder(), since those who look for data would take
// it for a sign of a wrong file, and pass that over.
int open_to_read(const fs::path& path) {
  int descriptor = -1;
  const auto work = [&] {
    descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) throw_errno<InputError>("cannot open", path);
  };
  patiently(work, Denial::lasts);
  return descriptor;
}

std::vector<fs::directory_entry> all_entries(const fs::path& folder) {
  std::vector<fs::directory_entry> entries;
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error))
    entries.push_back(*it);
  if (!error) return entries;
  throw FileError<InputError>(error.value(),
                              fmt::format("cannot list {}: {}", folder.string(), error.message()));
}

}  // namespace

InputFile::InputFile(const fs::path& path) : name_(path.string()), descriptor_(open_to_read(path)) {
  try {
    const struct stat found = status();
    if (!S_ISREG(found.st_mode)) {
      refuse("{} is {}", name_,
             S_ISDIR(found.st_mode) ? "a folder, not a file" : "not a regular file");
    }
    size_ = found.st_size;
  } catch (const Error&) {
    close(descriptor_);
    throw;
  }
}

struct stat InputFile::status() const {
  struct stat found {};
  if (fstat(descriptor_, &found) != 0) throw_errno<Error>("cannot read", name_);
  return found;
}

InputFile::~InputFile() { close(descriptor_); }

void InputFile::read(int64_t offset, void* out, int64_t bytes) const {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t got =
        pread(descriptor_, static_cast<char*>(out) + done, bytes - done, offset + done);
    if (got == 0)
      refuse("{} is cut short: it ends before byte {}", name_, format_count(offset + bytes));
    if (got < 0 && errno != EINTR) throw_errno<Error>("cannot read", name_);
    done += std::max<ssize_t>(got, 0);
  }
}

InputStream::InputStream(const fs::path& path)
    : file_(path), stream_(gzopen(path.c_str(), "rbe"), gzclose) {
  if (!stream_) throw_errno<Error>("cannot open", file_.name());
  if (ZstdStream::is_zstd(file_)) zstd_ = std::make_unique<ZstdStream>(file_);
}

InputStream::~InputStream() = default;

int64_t InputStream::read(void* out, int64_t bytes) {
  if (zstd_) return zstd_->read(out, bytes);
  const size_t got = gzfread(out, 1, bytes, stream_.get());
  int status = Z_OK;
  gzerror(stream_.get(), &status);
  if (status == Z_ERRNO) throw_errno<Error>("cannot read", file_.name());
  if (status == Z_BUF_ERROR) {
    refuse("{} is cut short: its gzip data ends early. Download or copy it again", file_.name());
  }
  if (status != Z_OK) {
    refuse("{} is damaged: its gzip data cannot be unpacked. Download or copy it again",
           file_.name());
  }
  return static_cast<int64_t>(got);
}

bool InputStream::compressed() const { return zstd_ || gzdirect(stream_.get()) == 0; }

int64_t InputStream::position() const {
  return zstd_ ? zstd_->position() : gzoffset(stream_.get());
}

double InputStream::share_read() const {
  return static_cast<double>(position()) / static_cast<double>(std::max<int64_t>(file_.size(), 1));
}

int64_t InputStream::size_bound() const {
  return file_.size() * (zstd_ ? kBestZstdRatio : compressed() ? kBestDeflateRatio : 1);
}

AtomicFile::AtomicFile(fs::path path)
    : path_(std::move(path)),
      temporary_(path_.parent_path() / fmt::format(".{}.{:08x}.partial", path_.filename().string(),
                                                   std::random_device()())),
      descriptor_(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail_to_write();
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::fail_to_write() const {
  if (errno == ENOSPC || errno == EDQUOT) {
    fail("cannot write {}: the disk is full ({})", path_.string(), describe_errno());
  }
  throw_errno<Error>("cannot write", path_);
}

void AtomicFile::append(std::string_view bytes) { overwrite(size_, bytes); }

void AtomicFile::overwrite(int64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t put = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (put < 0 && errno == EINTR) continue;
    if (put < 0) fail_to_write();
    bytes.remove_prefix(put);
    offset += put;
  }
  size_ = std::max(size_, offset);
}

void AtomicFile::commit() {
  if (fsync(descriptor_) != 0 || close(std::exchange(descriptor_, -1)) != 0 ||
      rename(temporary_.c_str(), path_.c_str()) != 0) {
    fail_to_write();
  }
  temporary_.clear();
  // The new name lasts once its folder is synced. Some file systems cannot do that, and say EINVAL.
  descriptor_ = open(fs::absolute(path_).parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor_ >= 0 && fsync(descriptor_) != 0 && errno != EINVAL) fail_to_write();
}

void remove_partial_files(const fs::path& folder) {
  for (const fs::directory_entry& entry : all_entries(folder)) {
    const fs::path& path = entry.path();
    if (fnmatch(kPartialPattern, path.filename().c_str(), 0) == 0) unlink(path.c_str());
  }
}

void write_whole_file(const fs::path& path, std::string_view bytes) {
  const auto write = [&] {
    AtomicFile file(path);
    file.append(bytes);
    file.commit();
  };
  patiently(write, Denial::lasts);
}

std::string read_whole_file(const fs::path& path, int64_t limit) {
  const InputFile file(path);
  if (file.size() > limit) {
    refuse("{} has {}, and the limit for such a file is {}", file.name(), format_bytes(file.size()),
           format_bytes(limit));
  }
  std::string content(file.size(), '\0');
  file.read(0, content.data(), file.size());
  return content;
}

std::string read_head(const fs::path& path, int64_t bytes) {
  std::string head(bytes, '\0');
  head.resize(InputStream(path).read(head.data(), bytes));
  return head;
}

std::vector<fs::directory_entry> list_folder(const fs::path& folder) {
  std::vector<fs::directory_entry> entries;
  patiently([&] { entries = all_entries(folder); }, Denial::lasts);
  std::erase_if(entries, [](const fs::directory_entry& entry) {
    const std::string name = lower_case(entry.path().filename().string());
    return name.starts_with('.') || name.starts_with("~$") || name.ends_with(":zone.identifier") ||
           name == "__macosx" || name == "__pycache__" || name == "@eadir" ||
           name == "lost+found" || name == "thumbs.db" || name == "desktop.ini";
  });
  std::sort(entries.begin(), entries.end(),
            [](const auto& a, const auto& b) { return a.path().native() < b.path().native(); });
  return entries;
}

void check_fits_in_memory(std::string_view name, int64_t bytes) {
  const int64_t memory = static_cast<int64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  if (bytes > memory / 2) {
    refuse(
        "{} needs {} of memory or more, and the limit is half of this machine's {}. LMDB, image "
        "folders and token files may be larger",
        name, format_bytes(bytes), format_bytes(memory));
  }
}

uint64_t hash_bytes(std::string_view bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c + ('a' - 'A')) : c;
  return lower;
}

std::string printable(std::string_view text, size_t limit) {
  std::string safe;
  for (const unsigned char c : text.substr(0, limit)) {
    safe +=
        c >= ' ' && c <= '~' ? std::string(1, static_cast<char>(c)) : fmt::format("\\x{:02x}", c);
  }
  return text.size() > limit ? safe + "..." : safe;
}

}  // namespace weft
