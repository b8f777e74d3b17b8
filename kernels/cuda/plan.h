// Turns calls into launches. Everything that takes time or could fail, such as compiling a kernel
// or choosing a cuBLASLt algorithm, happens here; a launch only puts work on a stream.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "kernels/call.h"
#include "kernels/cuda/scratch.h"
#include "kernels/cuda/status.h"

namespace weft::kernels::cuda {

struct Libraries;

using Launch = std::function<void(cudaStream_t)>;

// The launches planned so far, and what planning more of them needs.
struct Plan {
  Libraries& libraries;
  std::span<std::byte* const> buffers;  // Device addresses, by number.
  bool tf32 = false;
  std::vector<Launch> launches;

  // Of the view's first element. A counter has none, and neither has scratch of no size.
  std::byte* address(const View& view) const {
    return view.is_counter() ? nullptr : buffers[view.buffer] + view.offset * size_of(view.type);
  }
};

// A grid's width, after a check that CUDA allows it.
unsigned grid_of(int64_t blocks);

void plan_call(Plan& plan, const Call& call);

void plan_kernel(Plan& plan, const Call& call, const Map& map);
void plan_kernel(Plan& plan, const Call& call, const Reduce& reduce);
void plan_kernel(Plan& plan, const Call& call, const Gemm& gemm);
void plan_kernel(Plan& plan, const Call& call, const Convolution& convolution);
void plan_kernel(Plan& plan, const Call& call, const Pool& pool);
void plan_kernel(Plan& plan, const Call& call, const Gather& gather);
void plan_kernel(Plan& plan, const Call& call, const ScatterAdd& scatter);
void plan_kernel(Plan& plan, const Call& call, const Scan& scan);
void plan_kernel(Plan& plan, const Call& call, const LayerNorm& norm);
void plan_kernel(Plan& plan, const Call& call, const LayerNormGradient& gradient);
void plan_kernel(Plan& plan, const Call& call, const Attention& attention);

}  // namespace weft::kernels::cuda
