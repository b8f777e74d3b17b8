// Downloads one file into the blobs/ of the Hub's cache, and resumes where a download stopped.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "runtime/files/http.h"

namespace weft {

// A file as the Hub announces it.
struct HubBlob {
  std::string name;  // For messages.
  std::string etag;  // Of a large file, its SHA-256.
  std::string commit;
  int64_t bytes = -1;  // -1 if the Hub does not say.
};

// Fills `path`.incomplete, and renames it to `path` once it has the right size and checksum. The
// caller holds the blob's lock. Throws Error if the network keeps failing.
void download_blob(HttpRequest request, const HubBlob& blob, const std::filesystem::path& path);

}  // namespace weft
