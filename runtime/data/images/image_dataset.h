// The data set for classifying images, made of the tables that the readers give.
#pragma once

#include "runtime/data/dataset.h"

namespace weft {

struct ImageReading {
  std::string test_path;     // If given, the test split, whatever lies beside the training data.
  bool needs_bytes = false;  // Refuses pixels that are not divided by 255.
};

// As open_images().
std::unique_ptr<Dataset> open_images_as(const DataRequest& request, const ImageReading& how);

}  // namespace weft
