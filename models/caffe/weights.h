// What a Caffe net stores: how its parameters start and are updated, and its mean image.
#pragma once

#include "models/caffe/prototxt.pb.h"
#include "runtime/optimizers/optimizer.h"

namespace weft {

inline const Names kFillers = {"constant", "gaussian", "uniform", "xavier", "msra"};
inline const Names kSolverTypes = {"SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam"};

// It is [in..., outputs]. Files have the outputs first, and then `in_files`.
Tensor layer_weight(const Scope& scope, const prototxt::Layer& layer,
                    const prototxt::Layer::Map& how, const Shape& in, const Shape& in_files,
                    const Dim& outputs);
Tensor layer_bias(const Scope& scope, const prototxt::Layer& layer, const prototxt::Layer::Map& how,
                  const Dim& outputs);

// It is stored with the weights, and starts as `mean` if that is given.
Tensor mean_image(const Scope& root, const Shape& image, const prototxt::Blob* mean);

// Caffe's formulas, with each parameter's lr_mult and decay_mult.
UpdateFunction solver_update(const prototxt::Solver& solver, double momentum);

}  // namespace weft
