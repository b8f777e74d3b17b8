// Takes the place of this folder's other sources in a build without cuDNN's headers.

#include "kernels/cuda/cudnn/library.h"
#include "layouts/messages.h"

namespace weft::kernels::cuda {

bool Cudnn::takes(const LaunchList& /*list*/, const Call& /*call*/) { return false; }

void Cudnn::prepare_piece(LaunchList& /*list*/, const Call& /*piece*/) {
  fail("this build has no cuDNN");
}

std::string cudnn_version() { return "no cuDNN in this build"; }

}  // namespace weft::kernels::cuda
