// Chooses a folder's corpus among all else that people keep there.
#pragma once

#include "runtime/data/text/text_files.h"

namespace weft {

TextFiles choose_in_folder(const std::filesystem::path& folder, const TextSearch& search);

}  // namespace weft
