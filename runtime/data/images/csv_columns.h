// Works out from the first rows of a CSV file which columns hold the label and the pixels.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runtime/data/pictures/decode.h"

namespace weft {

struct CsvColumns {
  char separator = ',';
  int64_t first_line = 0;  // Of the data, below any title and header.
  size_t count = 0;
  std::vector<std::string> header;  // Empty if there is none.
  int64_t label = -1;               // Or -1, if there are no labels.
  std::vector<size_t> pixels;
  ImageShape shape;
};

// Refuses a file that can be read in more than one way.
CsvColumns find_csv_columns(const std::filesystem::path& path, const ImageShape& hint);

}  // namespace weft
