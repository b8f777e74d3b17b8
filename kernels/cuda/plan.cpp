#include "kernels/cuda/plan.h"

#include <limits>

#include "kernels/cuda/libraries.h"
#include "layouts/messages.h"

namespace weft::kernels::cuda {
namespace {

using Planner = void (*)(Plan&, const Step&);

Planner planner_of(const Map&) { return plan_formula; }
Planner planner_of(const Reduce&) { return plan_formula; }
Planner planner_of(const Gemm&) { return plan_plain_product; }
Planner planner_of(const Convolution&) { return plan_patches; }
Planner planner_of(const Pool&) { return plan_pool; }
Planner planner_of(const Gather&) { return plan_gather; }
Planner planner_of(const ScatterAdd&) { return plan_scatter; }
Planner planner_of(const Scan&) { return plan_scan; }
Planner planner_of(const LayerNorm&) { return plan_rows; }
Planner planner_of(const LayerNormGradient&) { return plan_rows; }
Planner planner_of(const CrossEntropy&) { return plan_rows; }
Planner planner_of(const Attention&) { return plan_attention; }

}  // namespace

unsigned grid_of(int64_t blocks) {
  if (blocks > std::numeric_limits<int>::max()) {
    fail("a kernel needs {} blocks, more than a GPU launches; split the tensor over more devices",
         format_count(blocks));
  }
  return static_cast<unsigned>(blocks);
}

void plan_call(Plan& plan, const Call& call) {
  plan_steps(plan, call, plan.libraries.cudnn.takes(plan, call));
}

void plan_steps(Plan& plan, const Call& call, bool with_cudnn) {
  for (const Step& step : steps_of(call, with_cudnn).list) {
    if (step.routine == Routine::cublas) {
      plan_product(plan, step);
    } else if (step.routine == Routine::cudnn) {
      plan.libraries.cudnn.plan_piece(plan, step.call);
    } else {
      std::visit([](const auto& kernel) { return planner_of(kernel); }, step.call.kernel)(plan,
                                                                                          step);
    }
  }
}

}  // namespace weft::kernels::cuda
