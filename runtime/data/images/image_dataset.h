// A data set for classifying images, made of the tables that the readers give.
#pragma once

#include "runtime/data/dataset.h"

namespace weft {

std::unique_ptr<Dataset> open_images(const DataRequest& request);

}  // namespace weft
