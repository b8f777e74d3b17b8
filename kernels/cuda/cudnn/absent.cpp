// Takes the place of this folder's other sources in a build without cuDNN's headers.

#include "kernels/cuda/cudnn/library.h"

namespace weft::kernels::cuda {

bool Cudnn::try_plan(Plan& /*plan*/, const Call& /*call*/, const CallPlanner& /*plain*/) {
  return false;
}

std::string cudnn_version() { return "no cuDNN in this build"; }

}  // namespace weft::kernels::cuda
