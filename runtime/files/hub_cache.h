// The cache in which Hugging Face's libraries keep the models that they have downloaded:
//
//   models--ORG--NAME/blobs/ETAG              the content of a file
//   models--ORG--NAME/snapshots/COMMIT/FILE   a link to its blob
//   models--ORG--NAME/.no_exist/COMMIT/FILE   says that this commit has no such file
//   models--ORG--NAME/refs/main               the newest commit that was fetched
//   .locks/models--ORG--NAME/ETAG.lock        held by whoever downloads that blob
#pragma once

#include <filesystem>
#include <string>

#include "runtime/cluster/descriptor.h"

namespace weft {

// One model's part of the cache.
class CachedModel {
 public:
  // `name` is ORG/NAME.
  CachedModel(const std::filesystem::path& cache, std::string name);

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path snapshot(const std::string& commit) const;
  // Empty if there is none.
  std::string main_commit() const;
  void set_main_commit(const std::string& commit) const;

  bool is_marked_absent(const std::string& commit, const std::string& file) const;
  void mark_absent(const std::string& commit, const std::string& file) const;

  // Waits for the lock, which is held until the descriptor is closed.
  Descriptor lock_blob(const std::string& etag) const;
  std::filesystem::path blob(const std::string& etag) const { return folder_ / "blobs" / etag; }
  void link(const std::string& commit, const std::string& file, const std::string& etag) const;

 private:
  std::filesystem::path folder_;
};

// The snapshot that refs/main names, if `path` is a folder such as models--ORG--NAME, or else its
// only snapshot. Any other path is given back.
std::filesystem::path snapshot_in(const std::filesystem::path& path);

// A snapshot's path from models--ORG--NAME on, which is the same on hosts whose caches lie in
// different places. Any other path is given back.
std::string without_cache_folder(const std::string& path);

}  // namespace weft
