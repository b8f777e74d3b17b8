// A folder with one folder of PNG or JPEG pictures for each class. Only the names are kept in
// memory.
#pragma once

#include <filesystem>

#include "runtime/data/images/image_table.h"

namespace weft {

std::unique_ptr<ImageTable> read_class_folders(const std::filesystem::path& folder,
                                               const TableHints& hints);

}  // namespace weft
