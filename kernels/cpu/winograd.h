// Convolution by Winograd's minimal filtering (Lavin and Gray, 2016). A cell of 2 x 2 results takes
// 16 products for each channel and filter, where the plain way takes 36. Its transforms only add
// and halve, so it rounds about as little.
#pragma once

#include "kernels/cpu/task.h"

namespace weft::kernels::cpu {

// For a staged call that suits_winograd().
Tasks winograd_tasks(const Convolution& convolution, const Call& call, const Site& site);

}  // namespace weft::kernels::cpu
