#include "models/caffe/weights.h"

#include <fmt/ranges.h>

#include <cmath>
#include <numbers>

#include "kernels/random.h"
#include "models/caffe/net.h"
#include "runtime/files/files.h"
#include "runtime/graph/graph.h"
#include "runtime/ops/ops.h"

namespace weft {
namespace {

using prototxt::Filler;

Variable& variable_of(Tensor stored) {
  Graph& graph = stored.graph();
  return graph.stored()[graph.tensor(stored.id()).variable].variable;
}

// 0 is a layer's weight, and 1 its bias.
const prototxt::Layer::Factors& factors_of(const prototxt::Layer& layer, int number) {
  return number < layer.param_size() ? layer.param(number)
                                     : prototxt::Layer::Factors::default_instance();
}

// A sparse filler leaves each input about so many of the outputs.
std::vector<float> draw(const Filler& filler, uint64_t key, int64_t count, int64_t outputs) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) {
    const auto uniform = [&](int which) -> double {
      return kernels::random_uniform(key, 3 * i + which);
    };
    const double normal =
        std::sqrt(-2 * std::log(1 - uniform(0))) * std::cos(2 * std::numbers::pi * uniform(1));
    const bool kept =
        filler.sparse() < 0 || uniform(2) * static_cast<double>(outputs) < filler.sparse();
    values[i] = static_cast<float>(filler.type() == "uniform"
                                       ? std::lerp(filler.min(), filler.max(), uniform(0))
                                   : kept ? filler.mean() + filler.std() * normal
                                          : 0);
  }
  return values;
}

Tensor filled(const Scope& scope, const std::string& name, const Shape& shape, Storage storage,
              const Filler& filler) {
  const auto elements = static_cast<double>(shape.elements());
  const std::vector<int64_t>& sizes = storage.file_shape;
  const double fan_in = elements / static_cast<double>(sizes[0]);
  const double fan_out = elements / static_cast<double>(sizes.size() > 1 ? sizes[1] : 1);
  const double fan = std::array{fan_in, fan_out, (fan_in + fan_out) / 2}[filler.variance_norm()];
  const std::string& type = filler.type();
  storage.init = type == "xavier"     ? Init::uniform(static_cast<float>(std::sqrt(3 / fan)))
                 : type == "msra"     ? Init::normal(static_cast<float>(std::sqrt(2 / fan)))
                 : type == "gaussian" ? Init::normal(static_cast<float>(filler.std()))
                                      : Init::constant(static_cast<float>(filler.value()));
  const Tensor result = parameter(scope, name, shape, storage);
  if (type == "uniform" || (type == "gaussian" && (filler.mean() != 0 || filler.sparse() >= 0))) {
    const uint64_t key = hash_bytes(scope.path() + name, scope.graph().options().seed);
    variable_of(result).first_values = [filler, key, count = shape.elements(), outputs = sizes[0]] {
      return draw(filler, key, count, outputs);
    };
  }
  return result;
}

// What is taken off the weight. Unlike PyTorch's, Caffe's momentum holds the rate.
Tensor change_by(const prototxt::Solver& solver, double momentum, const ParameterUpdate& update,
                 Tensor g, Tensor rate) {
  const auto blend = [&](const char* name, double kept, Tensor added) {
    const Tensor before = state(update.scope, name, g.shape());
    const Tensor after = kept * before + added;
    assign(before, after);
    return after;
  };
  const std::string& type = solver.type();
  const double delta = solver.delta();
  if (type == "SGD") return blend("velocity", momentum, rate * g);
  if (type == "Nesterov") return momentum * blend("velocity", momentum, rate * g) + rate * g;
  if (type == "AdaGrad") return rate * g / (sqrt(blend("square", 1, square(g))) + delta);
  const double kept = type == "RMSProp" ? solver.rms_decay()
                      : type == "Adam"  ? solver.momentum2()
                                        : momentum;
  const Tensor squares = blend("square", kept, (1 - kept) * square(g));
  if (type == "RMSProp") return rate * g / (sqrt(squares) + delta);
  if (type == "Adam") {
    const Tensor correction = sqrt(1 - pow(kept, update.step)) / (1 - pow(momentum, update.step));
    return rate * correction * blend("mean", momentum, (1 - momentum) * g) /
           (sqrt(squares) + delta);
  }
  const Tensor step =
      g * sqrt((state(update.scope, "step_square", g.shape()) + delta) / (squares + delta));
  blend("step_square", kept, (1 - kept) * square(step));
  return rate * step;
}

}  // namespace

Tensor layer_weight(const Scope& scope, const prototxt::Layer& layer,
                    const prototxt::Layer::Map& how, const Shape& in, const Shape& in_files,
                    const Dim& outputs) {
  const Shape stored = Shape{outputs} + in_files;
  Check{"weight"}.valid(stored);
  const std::vector<int64_t> sizes =
      layer.type() == "Convolution" ? stored.sizes() : std::vector{outputs.size, in.elements()};
  return filled(scope, "weight", in + Shape{outputs},
                {{}, factors_of(layer, 0).decay_mult() != 0, stored.names(), sizes},
                how.weight_filler());
}

Tensor layer_bias(const Scope& scope, const prototxt::Layer& layer, const prototxt::Layer::Map& how,
                  const Dim& outputs) {
  return filled(scope, "bias", {outputs},
                {{}, factors_of(layer, 1).decay_mult() != 0, {}, {outputs.size}},
                how.bias_filler());
}

Tensor mean_image(const Scope& root, const Shape& image, const prototxt::Blob* mean) {
  const Tensor stored = state(root, "mean_image", image);
  if (mean == nullptr) return stored;
  std::vector<int64_t> sizes = {mean->channels(), mean->height(), mean->width()};
  if (mean->shape().dim_size() >= 3)
    sizes.assign(mean->shape().dim().end() - 3, mean->shape().dim().end());
  const int64_t channels = image[2].size, pixels = image[0].size * image[1].size;
  if (sizes != std::vector{channels, image[0].size, image[1].size} ||
      mean->data_size() != image.elements())
    refuse("its mean_file is {} (channels, rows, columns), and the images are {}",
           fmt::join(sizes, "x"), to_string(image));
  variable_of(stored).first_values = [=, planes = mean->data()] {
    std::vector<float> values(planes.size());
    for (int i = 0; i < planes.size(); ++i) values[i % pixels * channels + i / pixels] = planes[i];
    return values;
  };
  return stored;
}

UpdateFunction solver_update(const prototxt::Solver& solver, double momentum) {
  return [=](const ParameterUpdate& update) {
    const std::string& path = update.scope.path();
    const NetLayers layers = layers_in(solver, prototxt::TRAIN);
    const auto layer = std::ranges::find_if(layers, [&](const prototxt::Layer* candidate) {
      return covers("optimizer/" + scope_of(*candidate), path);
    });
    const auto& factors =
        factors_of(layer != layers.end() ? **layer : prototxt::Layer::default_instance(),
                   path.ends_with("bias") ? 1 : 0);
    Tensor g = update.gradient;
    if (const double decay = update.weight_decay * factors.decay_mult(); decay != 0)
      g = g + decay * (solver.regularization_type() == "L1" ? sign(update.weight) : update.weight);
    return update.weight - change_by(solver, momentum, update, g, update.rate * factors.lr_mult());
  };
}

}  // namespace weft
