// One record of a Caffe or a Caffe2 database, in a form common to both.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/data/images/image_table.h"

namespace weft {

inline constexpr int64_t kMaxRecordBytes = 128'000'000;

struct CaffeRecord {
  int32_t label = 0;
  bool encoded = false;  // `bytes` is a picture's file, and `stored` is not set.
  StoredShape stored;
  std::string bytes;  // The pixels are here, or else in `floats`.
  std::vector<float> floats;
};

// Errors do not say where the record is; the caller adds that.
CaffeRecord parse_caffe_record(std::string_view value, const ImageShape& hint);

}  // namespace weft
