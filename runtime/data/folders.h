// Finds the path that --data means, and walks the folders below it.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "runtime/data/passed_over.h"

namespace weft {

// `path` itself, the .bin of which it is Megatron's prefix, or the folder of the known data set of
// that name, which is fetched. Refuses anything else.
std::filesystem::path locate_data(const std::string& path);

// Follows links.
bool is_folder(const std::filesystem::directory_entry& entry);

// Calls `visit` with all that is below `folder` and is no folder, in the order of the names, until
// it returns false. A linked folder is entered once, unless it leads back up.
void walk_files(const std::filesystem::path& folder, PassedOver& passed_over,
                const std::function<bool(const std::filesystem::directory_entry&)>& visit);

}  // namespace weft
