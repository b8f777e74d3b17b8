// The optimizers, as ops of the graph, so that they are laid out by rules like everything else.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "runtime/graph/tensor.h"

namespace weft {

// What an optimizer is given for one parameter. All tensors are f32.
struct ParameterUpdate {
  Scope scope;  // "optimizer/h/0/mlp/weight". Keep the optimizer's state() here.
  Tensor weight;
  Tensor gradient;          // After clipping.
  Tensor rate;              // A scalar: the learning rate.
  Tensor step;              // A scalar: 1 at the parameter's first update, then 2, and so on.
  double weight_decay = 0;  // 0 unless the parameter's Storage asks for decay.
};
// An optimizer of one's own. It gives the new weight, and may assign() its state.
using UpdateFunction = std::function<Tensor(const ParameterUpdate&)>;

// The formulas are PyTorch's, with its defaults for what is not here.
struct Optimizer {
  // Muon takes the matrices inside numbered scopes, and leaves the other parameters to AdamW.
  enum class Kind : uint8_t { sgd, adamw, adafactor, muon };
  Kind kind = Kind::sgd;
  double momentum = 0;      // Of SGD, and of Muon, for which 0.95 is usual.
  double weight_decay = 0;  // For the parameters whose Storage asks for it.
  double clip_norm = 0;     // Of the whole gradient; 0 is off.
  double beta1 = 0.9;       // These three are AdamW's.
  double beta2 = 0.999;
  double epsilon = 1e-8;
  UpdateFunction update = {};  // If given, it takes the place of `kind`.
  Names scopes = {};           // If given, only their parameters are trained.
  // Factors on the learning rate, by scope. A parameter takes that of its innermost scope.
  std::map<std::string, double> rate_factors = {};
};

// Makes each run of the program update the parameters that the scalar `loss` depends on, at the
// rate of the scalar `learning_rate`. The optimizer's ops and state are in the scope "optimizer".
void minimize(Tensor loss, Tensor learning_rate, const Optimizer& optimizer);

}  // namespace weft
