// Convolution and attention through cuDNN, where the build and the host have it.
#pragma once

#include <memory>
#include <string>

#include "kernels/cuda/prepare.h"

namespace weft::kernels::cuda {

class Cudnn {
 public:
  explicit Cudnn(int architecture) : architecture_(architecture) {}

  // Whether cuDNN suits the call, and in a trial gives what weft's own kernels give. The first call
  // that suits it loads the library.
  bool takes(const LaunchList& list, const Call& call);
  // Plans the launch for a piece of a call that it takes.
  void prepare_piece(LaunchList& list, const Call& piece);

 private:
  class Session;

  int architecture_;
  std::shared_ptr<Session> session_;
};

// "cuDNN 9.19.0", or "no cuDNN".
std::string cudnn_version();

}  // namespace weft::kernels::cuda
