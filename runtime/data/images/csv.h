// CSV files with a label and the pixels of one image a row, as people and spreadsheets save them.
#pragma once

#include <filesystem>
#include <string_view>

#include "runtime/data/images/image_table.h"

namespace weft {

// For a file whose name does not say. `lenient` takes any text with a few separators on a line.
bool looks_like_csv(std::string_view head, bool lenient);

// Null if the file has pixels but no labels, like Kaggle's test.csv.
std::unique_ptr<ImageTable> read_csv(const std::filesystem::path& path, const TableHints& hints);

}  // namespace weft
