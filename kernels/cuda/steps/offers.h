// Which calls are offered to cuDNN, and in what pieces. This depends on the call alone, since the
// memory plan is made without a GPU.
#pragma once

#include <array>
#include <optional>

#include "kernels/cuda/steps/steps.h"

namespace weft::kernels::cuda::cudnn {

// x, w and y, or their gradients.
std::array<View, 3> convolution_views(const Call& call);

// Of the paddings that give so many outputs, the nearest to symmetry, which more engines support.
int64_t padding_after(const Sweep& sweep, int64_t inputs, int64_t outputs);

// A call goes to cuDNN in pieces of so many images, or sequences and heads. That bounds its
// workspace, and lets a trial afford the very sizes that will run.
struct Cut {
  int64_t batch = 0;
  int64_t heads = 0;  // Zero for a convolution.
};

// Nothing, unless cuDNN computes exactly this call and every piece of it starts on 16 bytes.
std::optional<Cut> offer_of(const Call& call);
// The first is the largest.
std::vector<Call> pieces_of(const Call& call, const Cut& cut);

// For one piece.
struct CudnnScratch {
  View filters;               // w or dw as [f, window rows, window cols, c].
  std::vector<View> widened;  // f32 copies of the operands, if cuDNN needs them.
  View delta;                 // For each query, the product of the output with its gradient.
  View queries, keys;         // i32: how many of them each padded sequence has.
  View workspace;
};
CudnnScratch cudnn_scratch(const Call& piece, Scratch& scratch);

void add_pieces(Steps& steps, const Call& call, const Cut& cut);

}  // namespace weft::kernels::cuda::cudnn
