// Turns calls into launches. Everything that takes time or could fail, such as compiling a kernel
// or choosing a cuBLASLt algorithm, happens here; a launch only puts work on a stream.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "kernels/call.h"
#include "kernels/cuda/status.h"
#include "kernels/cuda/steps/steps.h"

namespace weft::kernels::cuda {

struct Libraries;

using Launch = std::function<void(cudaStream_t)>;

// The launches planned so far, and what planning more of them needs.
struct Plan {
  Libraries& libraries;
  std::span<std::byte* const> buffers;  // Device addresses, by number.
  bool tf32 = false;
  std::vector<Launch> launches;

  // Of the view's first element. A counter has none.
  std::byte* address(const View& view) const {
    return view.is_counter() ? nullptr : buffers[view.buffer] + view.offset * size_of(view.type);
  }
};

// A grid's width, after a check that CUDA allows it.
unsigned grid_of(int64_t blocks);

void plan_call(Plan& plan, const Call& call);
// The same without a choice: with cuDNN if the call is offered to it, or else never.
void plan_steps(Plan& plan, const Call& call, bool with_cudnn);

// Each of these plans the one launch of a step.
void plan_formula(Plan& plan, const Step& step);  // Map and Reduce
void plan_rows(Plan& plan, const Step& step);     // LayerNorm, its gradient and CrossEntropy
void plan_plain_product(Plan& plan, const Step& step);
void plan_patches(Plan& plan, const Step& step);  // Unfolding and folding
void plan_pool(Plan& plan, const Step& step);
void plan_gather(Plan& plan, const Step& step);
void plan_scatter(Plan& plan, const Step& step);
void plan_scan(Plan& plan, const Step& step);
void plan_attention(Plan& plan, const Step& step);
// This one plans more if cuBLASLt turns the product down.
void plan_product(Plan& plan, const Step& step);

}  // namespace weft::kernels::cuda
