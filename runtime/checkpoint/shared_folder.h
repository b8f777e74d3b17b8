// Seeing, on one host, what another has just made on a shared file system.
#pragma once

#include <filesystem>

#include "runtime/cluster/cluster.h"

namespace weft {

// NFS remembers for up to a minute that a name was not found, unless it learns that the folder has
// changed. This makes it ask the server about each folder on the way to `path`.
void forget_missing_names(const std::filesystem::path& path);

// Refuses the job unless every rank sees rank 0's `folder`. Collective.
void require_shared(Cluster& cluster, const std::filesystem::path& folder);

}  // namespace weft
