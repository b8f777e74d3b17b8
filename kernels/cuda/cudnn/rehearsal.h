// The trial of a piece of a call. cuDNN picks its kernels by sizes and strides, so a trial on other
// sizes would say nothing about those that run.
#pragma once

#include "kernels/cuda/cudnn/library.h"

namespace weft::kernels::cuda::cudnn {

// For a warning. Two pieces with one name differ only in where their views start.
std::string name_of_piece(const Call& piece, bool tf32);

// Whether cuDNN repeats itself bit for bit and agrees with the plain kernels, on random tensors
// laid out as the piece's are. Tries once for each name, and warns if not.
bool rehearse(const LaunchList& list, const Call& piece);

}  // namespace weft::kernels::cuda::cudnn
