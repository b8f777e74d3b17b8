// A data set for language models, cut from a stream of tokens.
#pragma once

#include "runtime/data/file_reader.h"

namespace weft {

std::unique_ptr<FileReader> open_text_files(const FileRequest& request);

}  // namespace weft
