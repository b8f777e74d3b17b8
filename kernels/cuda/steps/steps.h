// Cuts a call into steps, each of which is one launch on a GPU.
//
// This folder holds every decision of the back end that depends on sizes alone, and includes
// nothing of CUDA. The back end launches these steps, the memory plan makes room for their scratch,
// and `weft plan` counts them, so the three cannot disagree.
#pragma once

#include <vector>

#include "kernels/cuda/steps/scratch.h"
#include "kernels/work.h"

namespace weft::kernels::cuda {

// Who does a step, and what its call then means.
enum class Routine : uint8_t {
  own,             // weft's one kernel for the whole call
  cublas,          // a Gemm
  cudnn,           // a piece of a Convolution or of Attention; see cudnn_scratch()
  unfold,          // x -> a band of its patches
  fold,            // a band of patches -> their part of dx
  query_gradient,  // the two halves of Attention's gradient
  key_gradient,    //
  bias_gradient,   // Attention's pass of that name
  count_digits,    // the four kernels of a ScatterAdd; see sorting_scratch()
  deal_digits,     //
  add_runs,        //
  add_carries,     //
};

// Which lines of a convolution's matrix of patches a step is about.
struct Band {
  Extents x, y;
  int64_t first_pixel = 0;  // Of y, in the patches' first line.
  int64_t first = 0;        // The first element of x to fold.
  int64_t count = 0;        // Of packs to unfold, or of elements to fold.
};

struct Step {
  Routine routine = Routine::own;
  Call call;
  Work work;
  View workspace;  // For cuBLASLt, for the blocks' shares of a sum, or for attention's deltas.
  Band band;
  int digit = 0;  // Which byte of the indices is being sorted by.
};

struct Steps {
  explicit Steps(const Call& call) : scratch(call) {}

  // A call that weft's own kernel does alone. One without results is left out.
  void add(Call call, View workspace = {});
  void copy(const View& from, const View& to) { add({Map{identity_expr()}, {from}, {to}}); }

  std::vector<Step> list;
  Scratch scratch;
};

// `with_cudnn` matters only for a call that is offered to it; see offers.h.
Steps steps_of(const Call& call, bool with_cudnn);

// Whether cuDNN or weft's own kernels run is known only on the GPU, so there is room for either.
int64_t scratch_bytes(const Call& call);

}  // namespace weft::kernels::cuda
