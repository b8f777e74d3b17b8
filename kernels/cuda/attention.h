// Attention's two sets of kernels. Both walk tiles of keys with a running softmax (Dao and others,
// 2022), and find the gradient in two launches without atomics: one for dq, one for dk and dv.
#pragma once

#include "kernels/cuda/prepare.h"
#include "kernels/cuda/steps/attention.h"

namespace weft::kernels::cuda {

// Whether a call has a bias, or any mask but the causal one.
inline bool has_masks(const Attention& attention) {
  return attention.window > 0 || attention.starts || attention.ends || attention.bias;
}

// Takes every step, and computes in fp32.
void prepare_plain_attention(LaunchList& list, const Step& step);

void prepare_tensor_attention(LaunchList& list, const Step& step);

}  // namespace weft::kernels::cuda
