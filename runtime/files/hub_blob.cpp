#include "runtime/files/hub_blob.h"

#include <fcntl.h>

#include <thread>

#include "layouts/messages.h"
#include "runtime/cluster/descriptor.h"
#include "runtime/files/files.h"
#include "runtime/files/progress_bar.h"
#include "runtime/files/sha256.h"

namespace weft {
namespace {

// A file that outlives a failed or killed download, unlike an AtomicFile.
class IncompleteFile {
 public:
  explicit IncompleteFile(const std::filesystem::path& path)
      : path_(path.string() + ".incomplete"),
        file_(open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666)) {
    check(file_.get());
    size_ = check(lseek(file_.get(), 0, SEEK_END));
  }

  int64_t size() const { return size_; }

  void append(std::string_view bytes) {
    while (!bytes.empty()) {
      const int64_t put = check(pwrite(file_.get(), bytes.data(), bytes.size(), size_));
      bytes.remove_prefix(put);
      size_ += put;
    }
  }

  void clear() {
    check(ftruncate(file_.get(), 0));
    size_ = 0;
  }

  std::string sha256() const {
    const InputFile file(path_);
    Sha256 hash;
    std::string chunk;
    for (int64_t at = 0; at < size_; at += std::ssize(chunk)) {
      chunk.resize(std::min<int64_t>(size_ - at, 1 << 20));
      file.read(at, chunk.data(), std::ssize(chunk));
      hash.add(chunk);
    }
    return hash.finish();
  }

  void rename_to(const std::filesystem::path& path) const {
    check(fsync(file_.get()));
    check(rename(path_.c_str(), path.c_str()));
  }

 private:
  int64_t check(int64_t result) const {
    if (result >= 0) return result;
    fail("cannot write {}: {}. HF_HOME chooses the cache's folder", path_, describe_errno());
  }

  std::string path_;
  Descriptor file_;
  int64_t size_ = 0;
};

// Asks for the rest of the file. Gives why that failed, or nothing.
std::string download_rest(HttpRequest& request, const HubBlob& blob, IncompleteFile& file) {
  ProgressBar progress(blob.name, "bytes");
  bool started = false;
  bool too_large = false;
  request.first_byte = file.size();
  request.take = [&](const HttpReply& reply, std::string_view bytes) {
    const std::string commit = reply.header("x-repo-commit");
    if (!commit.empty() && commit != blob.commit)
      fail("the model changed on the Hub while {} was being fetched. Try again", blob.name);
    if (!std::exchange(started, true) && reply.status != 206) file.clear();
    too_large = blob.bytes >= 0 && file.size() + std::ssize(bytes) > blob.bytes;
    if (too_large) return false;
    file.append(bytes);
    if (blob.bytes > 0) {
      const int64_t skipped = reply.status == 206 ? request.first_byte : 0;
      progress.show(static_cast<double>(file.size()) / static_cast<double>(blob.bytes),
                    file.size() - skipped);
    }
    return true;
  };
  const HttpReply reply = send_request(request);
  request.take = nullptr;
  // 416 says that the file on the server ends before the part that is here.
  if (too_large || reply.status == 416) file.clear();
  if (too_large) return fmt::format("it has more than the {} bytes announced", blob.bytes);
  if (reply.fault.empty() && file.size() < blob.bytes)
    return fmt::format("it ends after {} of {} bytes", file.size(), blob.bytes);
  return reply.fault;
}

}  // namespace

void download_blob(HttpRequest request, const HubBlob& blob, const std::filesystem::path& path) {
  constexpr int kFruitlessTries = 3;
  const bool has_checksum = blob.etag.size() == 64 &&
                            blob.etag.find_first_not_of("0123456789abcdef") == std::string::npos;
  IncompleteFile file(path);
  if (blob.bytes >= 0 && file.size() > blob.bytes) file.clear();
  int64_t furthest = file.size();
  for (int fruitless = 0;;) {
    std::string fault = file.size() == blob.bytes ? "" : download_rest(request, blob, file);
    if (fault.empty()) {
      if (!has_checksum || file.sha256() == blob.etag) return file.rename_to(path);
      fault = "its SHA-256 is not the one announced";
      file.clear();
    }
    // A connection that keeps breaking is worth more tries, as long as each gets further.
    fruitless = file.size() > furthest ? 0 : fruitless + 1;
    furthest = std::max(furthest, file.size());
    if (fruitless == kFruitlessTries) {
      fail("cannot download {}: {}.{}", request.url, fault,
           file.size() > 0 ? " The same command goes on from where this one stopped" : "");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(250 * fruitless * fruitless));
  }
}

}  // namespace weft
