// Chooses the files of records that a path stands for, and gives each its split.
#pragma once

#include <functional>
#include <optional>

#include "runtime/data/text/text_files.h"

namespace weft {

// Nothing where the data is texts or tokens, or cannot be read at all. A folder may also hold
// tables that only describe its data, and `is_data` tells those apart by what is in them. Naming a
// training file brings the test files that lie beside it.
std::optional<TextFiles> find_record_files(const std::filesystem::path& path,
                                           const TextSearch& search,
                                           const std::function<bool(const TextFile&)>& is_data);

}  // namespace weft
