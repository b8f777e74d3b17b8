// Lets one process at a time fill a folder of weft's cache.
#pragma once

#include <filesystem>
#include <string_view>

#include "runtime/cluster/descriptor.h"

namespace weft {

// Makes the folder, waits for its lock, and removes what a killed process left half written. The
// lock is held until the descriptor is closed. `work` is what another holder does: "downloads".
// Where the file system has no locks the work may be done twice, which is harmless for AtomicFiles.
Descriptor lock_cache_folder(const std::filesystem::path& folder, std::string_view work);

}  // namespace weft
