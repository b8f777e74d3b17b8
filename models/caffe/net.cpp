#include "models/caffe/net.h"

#include <cmath>
#include <regex>

#include "layouts/messages.h"
#include "models/caffe/weights.h"
#include "runtime/files/files.h"
#include "runtime/ops/batch_norm.h"
#include "runtime/ops/spatial.h"

namespace weft {
namespace {

using prototxt::Layer;

// A blob is [batch, rows, cols, channels] or [batch, features].
const Dim& channels_of(Tensor blob) { return blob.shape()[blob.shape().rank() - 1]; }

Tensor as_image(Tensor blob) {
  if (blob.shape().rank() != 4)
    refuse("it takes images, and its bottom is {}", to_string(blob.shape()));
  return blob;
}

// Channels first, as Caffe has them in memory.
Tensor flattened(Tensor blob, const std::string& name) {
  if (blob.shape().rank() == 2)
    return channels_of(blob).name == name ? blob : rename(blob, channels_of(blob), name);
  return merge(merge(as_image(blob), "rows", "cols", "rows"), channels_of(blob), "rows", name);
}

// From a field such as `stride`, or else `stride_h` and `stride_w`.
std::vector<int64_t> by_axis(const google::protobuf::RepeatedField<uint32_t>& both, int64_t rows,
                             int64_t cols, int64_t usual) {
  if (rows > 0 || cols > 0) return {rows, cols};
  return both.empty() ? std::vector{usual} : std::vector<int64_t>(both.begin(), both.end());
}

Tensor data_layer(const Scope& root, const Layer::Transform& how, const NetInputs& inputs) {
  Tensor pixels = inputs.images * 255;
  const Dim channels = channels_of(pixels);
  if (how.has_mean_file())
    pixels = pixels - mean_image(root, pixels.shape().without({"batch"}), inputs.mean);
  if (how.mean_value_size() > 1 && how.mean_value_size() != channels.size)
    refuse("it has {} mean values for {} channels", how.mean_value_size(), channels.size);
  if (how.mean_value_size() == 1) pixels = pixels - how.mean_value(0);
  for (int c = 0; c < how.mean_value_size() && how.mean_value_size() > 1; ++c)
    pixels = pixels - equal(range(root, channels), c) * how.mean_value(c);
  return pixels * how.scale();
}

Tensor convolution_layer(const Scope& scope, Tensor x, const Layer& layer) {
  const Layer::Map& how = layer.convolution_param();
  const std::vector<int64_t> window = by_axis(how.kernel_size(), how.kernel_h(), how.kernel_w(), 0);
  const Dim filters{scope_of(layer), how.num_output()};
  const Dim channels{channels_of(x).name, channels_of(x).size / std::max(how.group(), 1U)};
  if (channels.size * how.group() != channels_of(x).size || filters.size % how.group() != 0)
    refuse("{} channels and {} outputs make no {} groups", channels_of(x).size, filters.size,
           how.group());
  const Shape taps = {{"window_rows", window.front()}, {"window_cols", window.back()}};
  const Tensor filter =
      layer_weight(scope, layer, how, taps + Shape{channels}, Shape{channels} + taps, filters);
  x = convolve_nd(as_image(x), filter,
                  {by_axis(how.stride(), how.stride_h(), how.stride_w(), 1),
                   by_axis(how.pad(), how.pad_h(), how.pad_w(), 0),
                   by_axis(how.dilation(), 0, 0, 1), how.group()});
  return how.bias_term() ? x + layer_bias(scope, layer, how, filters) : x;
}

Tensor inner_product_layer(const Scope& scope, Tensor x, const Layer& layer) {
  const Layer::Map& how = layer.inner_product_param();
  const Dim outputs{scope_of(layer), how.num_output()};
  const Shape in = x.shape().without({"batch"});
  const Shape in_files = Shape{channels_of(x)} + in.without({channels_of(x)});
  x = dot(x, layer_weight(scope, layer, how, in, in_files, outputs), in.names());
  return how.bias_term() ? x + layer_bias(scope, layer, how, outputs) : x;
}

Tensor pooling_layer(Tensor x, const Layer::Map& how) {
  PoolWindow window{by_axis(how.kernel_size(), how.kernel_h(), how.kernel_w(), 0),
                    by_axis(how.stride(), how.stride_h(), how.stride_w(), 1),
                    by_axis(how.pad(), how.pad_h(), how.pad_w(), 0),
                    how.round_mode() == Layer::Map::CEIL};
  if (how.global_pooling()) window.size = {as_image(x).dim("rows").size, x.dim("cols").size};
  return (how.pool() == Layer::Map::MAX ? max_pool_nd : average_pool_nd)(as_image(x), window, {});
}

Tensor lrn_layer(Tensor x, const Layer::Lrn& how) {
  const int64_t size = how.local_size();
  if (size % 2 == 0 || size > 99)
    refuse("its local_size is {}, and must be odd and below 100", size);
  const Tensor squares = square(as_image(x));
  if (how.norm_region() == Layer::Lrn::WITHIN_CHANNEL)
    return x * pow(1 + how.alpha() * average_pool(squares, {size, 1, size / 2}), -how.beta());
  Tensor total = squares;
  for (int64_t by = 1; by <= size / 2; ++by)
    total = total + shift(squares, channels_of(x), by) + shift(squares, channels_of(x), -by);
  return x * pow(how.k() + how.alpha() / static_cast<double>(size) * total, -how.beta());
}

// It has no gain or bias. Its statistics are decaying sums, to be divided by that of ones.
Tensor batch_norm_layer(const Scope& scope, Tensor x, const Layer::BatchNorm& how) {
  const Shape channels = {channels_of(x)};
  const Tensor means = state(scope, "mean_sum", channels),
               variances = state(scope, "variance_sum", channels);
  const Tensor steps = state(scope, "weight_sum", {});
  if (scope.frozen() || (how.has_use_global_stats() ? how.use_global_stats() : !scope.training())) {
    const Tensor share = 1 / maximum(steps, 1);
    return (x - means * share) * rsqrt(variances * share + how.eps());
  }
  const auto [y, mean, variance, count] = normalize_batch(scope, x, constant(scope, channels, 1),
                                                          constant(scope, channels, 0), how.eps());
  if (!scope.training()) return y;
  const double kept = how.moving_average_fraction();
  assign(means, kept * means + mean);
  assign(variances, kept * variances + variance * count / maximum(count - 1, 1));
  assign(steps, kept * steps + 1);
  return y;
}

Tensor hidden_layer(const Scope& scope, Tensor x, const Layer& layer) {
  const std::string& type = layer.type();
  if (type == "Convolution") return convolution_layer(scope, x, layer);
  if (type == "InnerProduct") return inner_product_layer(scope, x, layer);
  if (type == "Pooling") return pooling_layer(x, layer.pooling_param());
  if (type == "LRN") return lrn_layer(x, layer.lrn_param());
  if (type == "BatchNorm") return batch_norm_layer(scope, x, layer.batch_norm_param());
  if (type == "Sigmoid") return sigmoid(x);
  if (type == "Softmax") return softmax(x, channels_of(x));
  if (type == "Flatten") return flattened(x, scope_of(layer));
  const auto slope = static_cast<float>(layer.relu_param().negative_slope());
  return slope == 0 ? relu(x) : leaky_relu(x, slope);
}

Tensor as_logits(Tensor blob) {
  if (blob.shape().without({"batch"}).elements() != channels_of(blob).size)
    refuse("it takes one score for each class, and its bottom is {}", to_string(blob.shape()));
  return flattened(blob, "classes");
}

// For each example, of the layers that compare two blobs.
Tensor measure(const Layer& layer, Tensor first, Tensor second) {
  const bool takes_labels = layer.type() == "Accuracy" || layer.type() == "SoftmaxWithLoss";
  if (takes_labels != (second.type() == DType::i32))
    refuse("its second bottom must {}be the data's labels", takes_labels ? "" : "not ");
  if (layer.type() == "SoftmaxWithLoss")
    return softmax_cross_entropy(as_logits(first), second, "classes");
  if (layer.type() == "Accuracy") {
    const Tensor logits = as_logits(first);
    return less_equal(sum(greater_equal(logits, gather(logits, second, "classes")), {"classes"}),
                      layer.accuracy_param().top_k());
  }
  const Tensor x = cast(flattened(first, "compared"), DType::f32),
               target = flattened(second, "compared");
  return sum(layer.type() == "EuclideanLoss" ? square(x - target) / 2 : softplus(x) - x * target,
             {"compared"});
}

// The first SoftmaxWithLoss makes the net a classifier, whose accuracy is measured in any case.
void add_measure(const Scope& scope, const Layer& layer, Tensor first, Tensor second,
                 NetResults& results) {
  Loss& loss = results.loss;
  Tensor each;
  if (layer.type() == "SoftmaxWithLoss" && !results.logits && second.type() == DType::i32) {
    results.logits = as_logits(first);
    Loss plain = cross_entropy_loss({results.logits}, second);
    loss.metrics.merge(plain.metrics);
    loss.predictions = plain.predictions;
    each = plain.each;
  } else if (layer.type() != "Accuracy" ||
             (layer.accuracy_param().top_k() > 1 && !scope.training())) {
    each = measure(layer, first, second);
  } else {
    return;
  }
  if (layer.type() == "Accuracy" || layer.loss_weight() == 0) {
    const std::string name = layer.type() == "Accuracy"
                                 ? fmt::format("top_{}_accuracy", layer.accuracy_param().top_k())
                                 : "layer_" + scope_of(layer);
    loss.metrics.emplace(name, each);
    return;
  }
  if (layer.loss_weight() != 1) each = each * layer.loss_weight();
  loss.each = loss.each ? loss.each + each : each;
}

bool follows(const prototxt::State& state, const prototxt::State& rule) {
  const auto has_stage = [&](const std::string& stage) {
    return std::ranges::count(state.stage(), stage) > 0;
  };
  return (!rule.has_phase() || rule.phase() == state.phase()) &&
         std::ranges::all_of(rule.stage(), has_stage);
}

}  // namespace

NetLayers layers_in(const prototxt::Solver& solver, prototxt::Phase phase) {
  prototxt::State state;
  if (phase == prototxt::TRAIN) state = solver.train_state();
  if (phase == prototxt::TEST && !solver.test_state().empty())
    state = *solver.test_state().rbegin();
  state.set_phase(phase);
  const auto applies = [&](const prototxt::State& rule) { return follows(state, rule); };
  NetLayers layers;
  for (const Layer& layer : solver.net_param().layer()) {
    if ((layer.include().empty() || std::ranges::any_of(layer.include(), applies)) &&
        std::ranges::none_of(layer.exclude(), applies)) {
      layers.push_back(&layer);
    }
  }
  const bool lacks_data = phase == prototxt::TEST && first_of_type(layers, "Data") == nullptr;
  return lacks_data ? layers_in(solver, prototxt::TRAIN) : layers;
}

const Layer* first_of_type(const NetLayers& layers, std::string_view type) {
  const auto found =
      std::ranges::find_if(layers, [&](const Layer* layer) { return layer->type() == type; });
  return found == layers.end() ? nullptr : *found;
}

const std::map<std::string, LayerType>& layer_types() {
  static const std::map<std::string, LayerType> kTypes = {{"Data", {0}},
                                                          {"Convolution", {1}},
                                                          {"InnerProduct", {1}},
                                                          {"Pooling", {1}},
                                                          {"LRN", {1}},
                                                          {"BatchNorm", {1}},
                                                          {"ReLU", {1}},
                                                          {"Sigmoid", {1}},
                                                          {"Softmax", {1}},
                                                          {"Flatten", {1}},
                                                          {"Accuracy", {2}},
                                                          {"SoftmaxWithLoss", {2, true}},
                                                          {"SigmoidCrossEntropyLoss", {2, true}},
                                                          {"EuclideanLoss", {2, true}}};
  return kTypes;
}

std::string scope_of(const Layer& layer) {
  std::string name = layer.name();
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  const Names taken = {"batch",   "rows",     "cols",      "channels",
                       "classes", "compared", "optimizer", "layers"};
  const bool suits =
      !name.empty() && std::isalpha(name[0]) != 0 && std::ranges::count(taken, name) == 0;
  return suits ? name : "layer_" + name;
}

NetResults run_net(const Scope& root, const NetLayers& layers, const NetInputs& inputs) {
  std::map<std::string, Tensor> blobs;
  NetResults results;
  for (const Layer* layer : layers) {
    try {
      const Scope scope = root / scope_of(*layer);
      const int bottoms = layer_types().at(layer->type()).bottoms;
      if (bottoms == 0) {
        blobs[layer->top(0)] = data_layer(root, layer->transform_param(), inputs);
        if (layer->top_size() > 1) blobs[layer->top(1)] = inputs.labels;
        continue;
      }
      const Tensor first = blobs.at(layer->bottom(0));
      if (!first || first.type() == DType::i32)
        refuse("its first bottom cannot be the data's labels");
      if (bottoms == 1) {
        blobs[layer->top(0)] = hidden_layer(scope, enter(scope, first), *layer);
      } else if (inputs.labels) {
        add_measure(scope, *layer, enter(scope, first), blobs.at(layer->bottom(1)), results);
      } else if (layer->type() == "SoftmaxWithLoss") {
        return {as_logits(first)};
      }
    } catch (const InputError& error) {
      // An op names the line that called it, which here is weft's own.
      refuse("the {} layer '{}': {}", layer->type(), printable(layer->name()),
             std::regex_replace(error.what(), std::regex(R"(^.*\.cpp:\d+: \w+: )"), ""));
    }
  }
  return results;
}

}  // namespace weft
