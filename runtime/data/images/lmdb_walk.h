// Lists the records of an LMDB file in the order of their keys.
#pragma once

#include <functional>
#include <string_view>

#include "runtime/files/files.h"

namespace weft {

struct LmdbRecord {
  std::string_view key;
  std::string_view value;
  int64_t key_offset = 0;  // In the file.
  int64_t value_offset = 0;
};

// Memory does not grow with the file. The views last until `visit` returns.
void walk_lmdb(const InputFile& file, const std::function<void(const LmdbRecord&)>& visit);

}  // namespace weft
