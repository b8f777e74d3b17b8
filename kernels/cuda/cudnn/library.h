// Convolution and attention through cuDNN, where the build and the host have it.
#pragma once

#include <memory>
#include <string>

#include "kernels/cuda/plan.h"

namespace weft::kernels::cuda {

using CallPlanner = std::function<void(Plan&, const Call&)>;

class Cudnn {
 public:
  explicit Cudnn(int architecture) : architecture_(architecture) {}

  // Returns false, having planned nothing, unless cuDNN suits the call and gives what `plain` gives
  // in a trial. The first call that suits it loads the library.
  bool try_plan(Plan& plan, const Call& call, const CallPlanner& plain);

 private:
  class Session;

  int architecture_;
  std::shared_ptr<Session> session_;
};

// "cuDNN 9.19.0", or "no cuDNN".
std::string cudnn_version();

}  // namespace weft::kernels::cuda
