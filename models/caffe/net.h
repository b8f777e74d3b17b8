// A Caffe net: which of its layers run, and what they compute.
#pragma once

#include <map>

#include "models/caffe/prototxt.pb.h"
#include "runtime/tasks/task.h"

namespace weft {

using NetLayers = std::vector<const prototxt::Layer*>;

// Those of the solver's net_param. A net without data for testing is tested as it is trained.
NetLayers layers_in(const prototxt::Solver& solver, prototxt::Phase phase);
const prototxt::Layer* first_of_type(const NetLayers& layers, std::string_view type);

struct LayerType {
  int bottoms;  // How many it takes.
  bool is_loss = false;
};
const std::map<std::string, LayerType>& layer_types();

// The scope of the layer's parameters, and the dimension of its outputs.
std::string scope_of(const prototxt::Layer& layer);

struct NetInputs {
  Tensor images;
  Tensor labels;  // Without them, the net stops at the logits of its first SoftmaxWithLoss.
  const prototxt::Blob* mean = nullptr;  // Null where the weights have it, or there is none.
};
struct NetResults {
  Tensor logits;
  Loss loss;
};
NetResults run_net(const Scope& root, const NetLayers& layers, const NetInputs& inputs);

}  // namespace weft
