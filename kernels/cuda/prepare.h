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

// The launches prepared so far, and what preparing more of them needs.
struct LaunchList {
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

void prepare_call(LaunchList& list, const Call& call);
// The same without a choice: with cuDNN if the call is offered to it, or else never.
void prepare_steps(LaunchList& list, const Call& call, bool with_cudnn);

// Each of these prepares the one launch of a step.
void prepare_formula(LaunchList& list, const Step& step);  // Map and Reduce
void prepare_rows(LaunchList& list, const Step& step);  // LayerNorm, its gradient and CrossEntropy
void prepare_plain_product(LaunchList& list, const Step& step);
void prepare_patches(LaunchList& list, const Step& step);  // Unfolding and folding
void prepare_pool(LaunchList& list, const Step& step);
void prepare_gather(LaunchList& list, const Step& step);
void prepare_scatter(LaunchList& list, const Step& step);
void prepare_scan(LaunchList& list, const Step& step);
void prepare_attention(LaunchList& list, const Step& step);
// This one prepares more if cuBLASLt turns the product down.
void prepare_product(LaunchList& list, const Step& step);

}  // namespace weft::kernels::cuda
