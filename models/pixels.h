// What the models of pictures share: their keys on how a picture is prepared.
#pragma once

#include "runtime/ops/ops.h"
#include "runtime/tasks/model.h"

namespace weft {

// Adds those keys, and ImageNet's sizes for when there is no data. The keys that start with `fit`
// are for the readers; see runtime/data/pictures/fitting.h.
Model for_pictures(Model model);

// Subtracts each channel's `pixel_mean`, and divides by its `pixel_std`.
Tensor normalized(const Scope& scope, Tensor image, const Sizes& sizes);

}  // namespace weft
