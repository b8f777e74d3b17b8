#include "kernels/cuda/plan.h"

#include <limits>

#include "layouts/text.h"

namespace weft::kernels::cuda {

unsigned grid_of(int64_t blocks) {
  if (blocks > std::numeric_limits<int>::max()) {
    fail("a kernel needs {} blocks, more than a GPU launches; split the tensor over more devices",
         format_count(blocks));
  }
  return static_cast<unsigned>(blocks);
}

void plan_call(Plan& plan, const Call& call) {
  std::visit([&](const auto& kernel) { plan_kernel(plan, call, kernel); }, call.kernel);
}

}  // namespace weft::kernels::cuda
