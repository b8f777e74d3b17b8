// Estimates how many machine instructions weft's own kernels run, outside of products.
#pragma once

#include "kernels/call.h"

namespace weft::kernels::cuda {

// Over all threads of one launch.
double instructions_of(const Call& call);

}  // namespace weft::kernels::cuda
