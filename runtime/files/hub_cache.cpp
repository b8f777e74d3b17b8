#include "runtime/files/hub_cache.h"

#include <fcntl.h>
#include <sys/file.h>

#include <sstream>

#include "layouts/messages.h"
#include "runtime/files/files.h"
#include "runtime/files/text_stream.h"

namespace weft {
namespace {

[[noreturn]] void refuse_hub_cache(const std::filesystem::path& path, const std::string& why) {
  refuse("cannot write {}: {}. Set HF_HOME to another folder", path.string(), why);
}

void make_cache_folder(const std::filesystem::path& folder) {
  std::error_code error;
  if (std::filesystem::create_directories(folder, error); error)
    refuse_hub_cache(folder, error.message());
}

std::string main_commit_of(const std::filesystem::path& model) {
  std::string commit;
  if (std::error_code unreadable; std::filesystem::exists(model / "refs/main", unreadable))
    std::istringstream(read_text_file(model / "refs/main", 1000)) >> commit;
  return commit;
}

}  // namespace

CachedModel::CachedModel(const std::filesystem::path& cache, std::string name)
    : folder_(cache / ("models--" + name.replace(name.find('/'), 1, "--"))) {}

std::filesystem::path CachedModel::snapshot(const std::string& commit) const {
  return folder_ / "snapshots" / commit;
}

std::string CachedModel::main_commit() const { return main_commit_of(folder_); }

void CachedModel::set_main_commit(const std::string& commit) const {
  if (main_commit() == commit) return;
  make_cache_folder(folder_ / "refs");
  write_whole_file(folder_ / "refs/main", commit);
}

bool CachedModel::is_marked_absent(const std::string& commit, const std::string& file) const {
  std::error_code unreadable;
  return std::filesystem::exists(folder_ / ".no_exist" / commit / file, unreadable);
}

// The mark only saves a request, so a cache that is read-only does without it.
void CachedModel::mark_absent(const std::string& commit, const std::string& file) const {
  const std::filesystem::path marks = folder_ / ".no_exist" / commit;
  std::error_code read_only;
  std::filesystem::create_directories(marks, read_only);
  const Descriptor mark(open((marks / file).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
}

Descriptor CachedModel::lock_blob(const std::string& etag) const {
  const std::filesystem::path path =
      folder_.parent_path() / ".locks" / folder_.filename() / (etag + ".lock");
  make_cache_folder(path.parent_path());
  make_cache_folder(folder_ / "blobs");
  Descriptor lock(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!lock) refuse_hub_cache(path, describe_errno());
  if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno == EWOULDBLOCK)
    fmt::print(stderr, "Waiting for another process that downloads into {}\n", folder_.string());
  // Two writers of one blob would spoil it, so a file system without locks will not do.
  while (flock(lock.get(), LOCK_EX) != 0) {
    if (errno != EINTR) refuse_hub_cache(path, "it cannot be locked: " + describe_errno());
  }
  return lock;
}

void CachedModel::link(const std::string& commit, const std::string& file,
                       const std::string& etag) const {
  const std::filesystem::path path = snapshot(commit) / file;
  make_cache_folder(path.parent_path());
  std::error_code error;
  if (std::filesystem::exists(path, error)) return;
  std::filesystem::remove(path, error);  // A link whose blob was deleted.
  if (std::filesystem::create_symlink("../../blobs/" + etag, path, error); error)
    refuse_hub_cache(path, error.message());
}

std::string without_cache_folder(const std::string& path) {
  const size_t model = path.rfind("/models--");
  if (model == std::string::npos || path.find("/snapshots/", model) == std::string::npos)
    return path;
  return path.substr(model + 1);
}

std::filesystem::path snapshot_in(const std::filesystem::path& path) {
  std::error_code unreadable;
  const auto has = [&](const char* name) {
    return std::filesystem::exists(path / name, unreadable);
  };
  if (path.empty() || !has("snapshots") || has("config.json") || has("checkpoints") ||
      has("model.safetensors") || has("tokenizer.json")) {
    return path;
  }
  const std::string commit = main_commit_of(path);
  std::vector<std::string> names;
  for (const auto& entry : list_folder(path / "snapshots")) {
    names.push_back(entry.path().filename().string());
    if (names.back() == commit) return entry.path();
  }
  if (commit.empty() && names.size() == 1) return path / "snapshots" / names[0];
  refuse("{} is a cache of the Hub, but {}. Give one of the folders in its snapshots/: {}",
         path.string(),
         commit.empty() ? "has no refs/main" : "lacks the snapshot " + printable(commit, 64),
         names.empty() ? "there is none" : printable(join(names), 500));
}

}  // namespace weft
