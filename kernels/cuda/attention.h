// Attention's two sets of kernels. Both walk tiles of keys with a running softmax (Dao and others,
// 2022), and find the gradient in two launches without atomics: one for dq, one for dk and dv.
#pragma once

#include "kernels/cuda/plan.h"
#include "kernels/cuda/steps/attention.h"

namespace weft::kernels::cuda {

// Takes every step, and computes in fp32.
void plan_plain_attention(Plan& plan, const Step& step);

void plan_tensor_attention(Plan& plan, const Step& step);

}  // namespace weft::kernels::cuda
