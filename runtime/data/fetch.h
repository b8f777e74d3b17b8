// Downloads well-known data sets into a cache.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

// Size and checksum are of the unpacked content, since mirrors gzip it in different ways.
struct RemoteFile {
  std::string name;
  int64_t bytes = 0;
  std::string sha256;
};

struct RemoteDataset {
  std::string name;
  std::string credit;
  std::vector<std::string> mirrors;  // Addresses of the folder that has the files.
  std::vector<RemoteFile> files;
  std::filesystem::path packaged;  // Where a Debian package puts the files, if there is one.
};

const std::vector<RemoteDataset>& remote_datasets();
const RemoteDataset* find_remote_dataset(std::string_view name);  // Or null.

struct FetchOptions {
  std::filesystem::path cache;  // A data set goes into cache/NAME.
  std::vector<std::string>
      mirrors;                // In place of its own. A file is at MIRROR/NAME/FILE or MIRROR/FILE.
  bool verify = false;        // Check the files that are in the cache already.
  int patience_seconds = 20;  // With a mirror that sends nothing.
};

// From WEFT_CACHE_DIR, XDG_CACHE_HOME or HOME, and from WEFT_DATA_MIRRORS.
FetchOptions fetch_options_from_environment();

// Gives the folder with the files, showing progress on standard error. Processes that share a cache
// download once, and a file appears only when it is whole and checked.
std::filesystem::path fetch_dataset(const RemoteDataset& dataset, const FetchOptions& options);

}  // namespace weft
