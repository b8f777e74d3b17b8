// IDX, the format of MNIST: a file of images and a file of labels, each gzipped or not.
#pragma once

#include <filesystem>
#include <string_view>

#include "runtime/data/images/image_table.h"

namespace weft {

// The number of dimensions of an IDX file with this start, or 0 if it is not one.
int idx_dimensions(std::string_view head);

std::unique_ptr<ImageTable> read_idx(const std::filesystem::path& images,
                                     const std::filesystem::path& labels, const TableHints& hints);

}  // namespace weft
