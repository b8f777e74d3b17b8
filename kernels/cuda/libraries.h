// What the kernels of one GPU share, and keep from one program to the next.
#pragma once

#include "kernels/cuda/cublas.h"
#include "kernels/cuda/cudnn/library.h"
#include "kernels/cuda/nvrtc.h"
#include "kernels/cuda/trial.h"

namespace weft::kernels::cuda {

struct Libraries {
  explicit Libraries(int architecture) : generated(architecture), cudnn(architecture) {}

  GeneratedKernels generated;
  Cublas cublas;
  Cudnn cudnn;
  Verdicts verdicts;
  bool warned_of_plain_product = false;
};

}  // namespace weft::kernels::cuda
