// Convolution and attention through cuDNN, where the build and the host have it.
#pragma once

#include <memory>
#include <string>

#include "kernels/cuda/plan.h"

namespace weft::kernels::cuda {

class Cudnn {
 public:
  explicit Cudnn(int architecture) : architecture_(architecture) {}

  // Whether cuDNN suits the call, and in a trial gives what weft's own kernels give. The first call
  // that suits it loads the library.
  bool takes(const Plan& plan, const Call& call);
  // Plans the launch for a piece of a call that it takes.
  void plan_piece(Plan& plan, const Call& piece);

 private:
  class Session;

  int architecture_;
  std::shared_ptr<Session> session_;
};

// "cuDNN 9.19.0", or "no cuDNN".
std::string cudnn_version();

}  // namespace weft::kernels::cuda
