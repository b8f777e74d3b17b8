// A data set for classifying images, made of the tables that the readers give.
#pragma once

#include "runtime/data/file_reader.h"

namespace weft {

std::unique_ptr<FileReader> open_image_files(const FileRequest& request);

}  // namespace weft
