// LMDB databases of Caffe's or Caffe2's records. Only an index is kept in memory.
#pragma once

#include <filesystem>
#include <string_view>

#include "runtime/data/images/image_table.h"

namespace weft {

bool is_lmdb(std::string_view head);

// `path` is a folder with data.mdb, or such a file. Nothing is written or locked.
std::unique_ptr<ImageTable> read_lmdb(const std::filesystem::path& path, const TableHints& hints);

}  // namespace weft
