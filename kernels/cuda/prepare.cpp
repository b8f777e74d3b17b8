#include "kernels/cuda/prepare.h"

#include <limits>

#include "kernels/cuda/libraries.h"
#include "layouts/messages.h"

namespace weft::kernels::cuda {
namespace {

using Preparer = void (*)(LaunchList&, const Step&);

Preparer preparer_of(const Map&) { return prepare_formula; }
Preparer preparer_of(const Reduce&) { return prepare_formula; }
Preparer preparer_of(const Gemm&) { return prepare_plain_product; }
Preparer preparer_of(const Convolution&) { return prepare_patches; }
Preparer preparer_of(const Pool&) { return prepare_pool; }
Preparer preparer_of(const Gather&) { return prepare_gather; }
Preparer preparer_of(const ScatterAdd&) { return prepare_scatter; }
Preparer preparer_of(const Scan&) { return prepare_scan; }
Preparer preparer_of(const LayerNorm&) { return prepare_rows; }
Preparer preparer_of(const LayerNormGradient&) { return prepare_rows; }
Preparer preparer_of(const CrossEntropy&) { return prepare_rows; }
Preparer preparer_of(const Attention&) { return prepare_attention; }

}  // namespace

unsigned grid_of(int64_t blocks) {
  if (blocks > std::numeric_limits<int>::max()) {
    fail("a kernel needs {} blocks, more than a GPU launches; split the tensor over more devices",
         format_count(blocks));
  }
  return static_cast<unsigned>(blocks);
}

void prepare_call(LaunchList& list, const Call& call) {
  prepare_steps(list, call, list.libraries.cudnn.takes(list, call));
}

void prepare_steps(LaunchList& list, const Call& call, bool with_cudnn) {
  for (const Step& step : steps_of(call, with_cudnn).list) {
    if (step.routine == Routine::cublas) {
      prepare_product(list, step);
    } else if (step.routine == Routine::cudnn) {
      list.libraries.cudnn.prepare_piece(list, step.call);
    } else {
      std::visit([](const auto& kernel) { return preparer_of(kernel); }, step.call.kernel)(list,
                                                                                           step);
    }
  }
}

}  // namespace weft::kernels::cuda
