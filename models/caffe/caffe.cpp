#include "models/caffe/caffe.h"

#include <fmt/ranges.h>
#include <google/protobuf/text_format.h>

#include "layouts/messages.h"
#include "models/caffe/checks.h"
#include "models/caffe/net.h"
#include "models/caffe/weights.h"
#include "runtime/data/images/image_dataset.h"
#include "runtime/files/files.h"
#include "runtime/files/text_format.h"
#include "runtime/files/text_stream.h"
#include "runtime/settings/settings.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using prototxt::Solver;

// As far as the text can be parsed.
template <class Message>
Message glance_at(std::string_view text) {
  Message message;
  try {
    parse_text_format(text, "", message, UnknownFields::skip);
  } catch (const InputError&) {  // Its reader will say what is wrong.
  }
  return message;
}

// Caffe's paths start at the working folder. One that is not there is taken from the solver's.
std::string located(const std::string& path, const fs::path& solver) {
  std::error_code absent;
  const fs::path beside = solver.parent_path() / path;
  return fs::absolute(!fs::exists(path, absent) && fs::exists(beside, absent) ? beside
                                                                              : fs::path(path))
      .lexically_normal();
}

// Puts the layers of the solver's files into its net_param.
void take_in_nets(Solver& solver, const fs::path& path, Names& places) {
  if (int{solver.has_net()} + int{solver.has_train_net()} + int{solver.has_net_param()} != 1 ||
      (solver.has_test_net() && !solver.has_train_net())) {
    refuse("{} needs one of net, net_param, and train_net with perhaps a test_net", path.string());
  }
  const auto take = [&](const std::string& named, std::optional<prototxt::Phase> not_in) {
    const std::string file = located(named, path);
    if (std::error_code absent; !fs::is_regular_file(file, absent))
      refuse("{} names the net '{}', which is neither in the working folder nor beside it",
             path.string(), printable(named));
    prototxt::Net net;
    for (std::string& place : parse_checked(read_text_file(file, kMaxTextFormatBytes), file, net))
      places.push_back(std::move(place));
    for (prototxt::Layer& layer : *net.mutable_layer()) {
      if (not_in) layer.add_exclude()->set_phase(*not_in);
    }
    solver.mutable_net_param()->MergeFrom(net);
  };
  if (solver.has_net()) take(solver.net(), std::nullopt);
  if (solver.has_train_net()) take(solver.train_net(), prototxt::TEST);
  if (solver.has_test_net()) take(solver.test_net(), prototxt::TRAIN);
  solver.clear_net();
  solver.clear_train_net();
  solver.clear_test_net();
  for (prototxt::Layer& layer : *solver.mutable_net_param()->mutable_layer()) {
    if (!layer.data_param().source().empty())
      layer.mutable_data_param()->set_source(located(layer.data_param().source(), path));
    if (layer.transform_param().has_mean_file())
      layer.mutable_transform_param()->set_mean_file(
          located(layer.transform_param().mean_file(), path));
  }
}

const prototxt::Layer& data_layer_of(const Solver& solver, prototxt::Phase phase) {
  return *first_of_type(layers_in(solver, phase), "Data");
}

Options options_of(const Solver& solver) {
  Options options{{{"model", "caffe"}, {"optimizer", "caffe"}, {"no-shuffle", "true"}}};
  const auto set = [&](const char* option, const auto& value, bool applies = true) {
    if (applies) options.values[option] = fmt::format("{}", value);
  };
  const prototxt::Layer& train = data_layer_of(solver, prototxt::TRAIN);
  const prototxt::Layer& test = data_layer_of(solver, prototxt::TEST);
  set("data", train.data_param().source());
  set("augment", "flip", train.transform_param().mirror());
  set("batch", int64_t{train.data_param().batch_size()} * solver.iter_size());
  set("micro-batches", solver.iter_size());
  set("steps", solver.max_iter());
  set("test-every", solver.test_interval());
  if (&test != &train && !solver.test_iter().empty())
    set("test-limit", int64_t{*solver.test_iter().rbegin()} * test.data_param().batch_size());
  set("checkpoint-every", solver.snapshot(), solver.snapshot() > 0);
  set("device", solver.solver_mode() == Solver::GPU ? "cuda" : "cpu", solver.has_solver_mode());
  set("seed", solver.random_seed(), solver.random_seed() >= 0);
  set("lr", solver.base_lr());
  set("momentum", solver.momentum());
  set("weight-decay", solver.weight_decay());
  set("clip-norm", solver.clip_gradients(), solver.clip_gradients() > 0);
  const std::string& policy = solver.lr_policy();
  const bool is_constant =
      policy == "fixed" || (policy == "multistep" && solver.stepvalue().empty());
  set("schedule", is_constant        ? "constant"
                  : policy == "inv"  ? "inverse"
                  : policy == "poly" ? "linear"
                                     : "step");
  set("gamma", solver.gamma(), solver.has_gamma());
  set("power", solver.power(), policy == "inv");
  set("step-size", policy == "exp" ? 1 : solver.stepsize(), policy == "exp" || policy == "step");
  set("step-at", fmt::format("{}", fmt::join(solver.stepvalue(), ",")),
      policy == "multistep" && !is_constant);
  return options;
}

std::shared_ptr<prototxt::Blob> read_mean(const Solver& solver, bool has_weights) {
  for (const prototxt::Phase phase : {prototxt::TRAIN, prototxt::TEST}) {
    const std::string& path = data_layer_of(solver, phase).transform_param().mean_file();
    if (path.empty() || has_weights) continue;
    auto mean = std::make_shared<prototxt::Blob>();
    if (!mean->ParseFromString(read_whole_file(path, 100'000'000)) || mean->data().empty())
      refuse("{} is no mean_file, as Caffe's compute_image_mean writes one", path);
    return mean;
  }
  return nullptr;
}

// The outputs of the last layer before the first SoftmaxWithLoss that has any number of them.
int64_t classes_of(const NetLayers& layers) {
  std::map<std::string, int64_t> widths;
  for (const prototxt::Layer* layer : layers) {
    if (layer->type() == "SoftmaxWithLoss") return widths[layer->bottom(0)];
    if (layer->bottom_size() != 1) continue;
    const int64_t own = layer->type() == "Convolution" ? layer->convolution_param().num_output()
                                                       : layer->inner_product_param().num_output();
    widths[layer->top(0)] = own > 0 ? own : widths[layer->bottom(0)];
  }
  return 0;
}

}  // namespace

std::optional<Options> read_solver(const fs::path& path) {
  const std::string text = read_text_file(path, kMaxTextFormatBytes), name = path.string();
  auto solver = glance_at<Solver>(text);
  if (!solver.has_net() && !solver.has_train_net() && !solver.has_net_param() &&
      !solver.has_base_lr() && !solver.has_max_iter() && solver.test_iter().empty()) {
    const auto net = glance_at<prototxt::Net>(text);
    if (net.layer_size() > 0)
      refuse("{} is one of Caffe's nets. Give --config the solver that names it", name);
    return std::nullopt;
  }
  Names places = parse_checked(text, name, solver);
  take_in_nets(solver, path, places);
  check_connections(solver, places, name);
  Options options = options_of(solver);
  try {
    make_settings(options);
  } catch (const InputError& error) {
    refuse("{}: {}", name, error.what());
  }
  google::protobuf::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  if (!printer.PrintToString(solver, &options.values["caffe"]))
    fail("cannot write the solver as text");
  return options;
}

Described describe_caffe(const std::string& text, bool has_weights) {
  const auto solver = std::make_shared<Solver>();
  check_connections(*solver, parse_checked(text, "--caffe", *solver), "--caffe");
  const std::shared_ptr<const prototxt::Blob> mean = read_mean(*solver, has_weights);
  const auto run = [solver, mean](const Scope& scope, Tensor images, Tensor labels) {
    return run_net(scope, layers_in(*solver, scope.training() ? prototxt::TRAIN : prototxt::TEST),
                   {images, labels, mean.get()});
  };
  Described described{{.name = "caffe"},
                      classify_task(),
                      [solver](double momentum) { return solver_update(*solver, momentum); },
                      solver->solver_mode() == Solver::GPU};
  if (const int64_t classes = classes_of(layers_in(*solver, prototxt::TRAIN)); classes > 0) {
    described.model.sizes = {{"classes", static_cast<double>(classes)}};
    described.model.predict = [run](const Scope& scope, Tensor images, const Sizes&) {
      return Prediction{run(scope, images, {}).logits};
    };
  }
  if (mean && mean->channels() > 0)
    described.model.without_data = {
        {"rows", mean->height()}, {"cols", mean->width()}, {"channels", mean->channels()}};
  described.task.loss = [run](const Scope& scope, const Batch& batch, const Model&, const Sizes&) {
    return run(scope, batch["images"], batch["labels"]).loss;
  };
  // Other data than the net's own brings its own test split.
  described.task.open = [solver](const DataRequest& request) {
    const std::string& train = data_layer_of(*solver, prototxt::TRAIN).data_param().source();
    const std::string& test = data_layer_of(*solver, prototxt::TEST).data_param().source();
    const bool is_own = request.needs_train && request.path == train &&
                        (test != train || !solver->test_iter().empty());
    return open_images_as(request, {.test_path = is_own ? test : "", .needs_bytes = true});
  };
  return described;
}

}  // namespace weft
