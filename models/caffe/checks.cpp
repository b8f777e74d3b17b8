#include "models/caffe/checks.h"

#include <set>

#include "layouts/messages.h"
#include "models/caffe/net.h"
#include "models/caffe/weights.h"
#include "runtime/files/files.h"
#include "runtime/files/text_format.h"

namespace weft {
namespace {

void require_among(const std::string& word, const Names& known, const std::string& place,
                   const char* what) {
  if (std::ranges::count(known, word) == 0)
    refuse("{}: weft has no {} '{}'. It has: {}", place, what, printable(word), join(known));
}

// `within` leads to the net from the message that `line_of` is about.
Names check_types(const prototxt::Net& net, const LineOf& line_of, const std::string& within,
                  const std::string& name) {
  if (!net.layers().empty()) {
    refuse(
        "{}, line {}: `layers` is Caffe's format of before 2015. Convert the net with its "
        "upgrade_net_proto_text",
        name, line_of(within + "layers", 0));
  }
  Names known, places;
  for (const auto& entry : layer_types()) known.push_back(entry.first);
  for (int i = 0; i < net.layer_size(); ++i) {
    const prototxt::Layer& layer = net.layer(i);
    const int start = line_of(within + "layer", i);
    places.push_back(fmt::format("{}, line {}", name, start));
    if (layer_types().contains(layer.type())) continue;
    refuse("{}, line {}: the layer '{}', which starts on line {}, has the type '{}'. weft has: {}",
           name, std::max(line_of(within + "layer.type", i), start), printable(layer.name()), start,
           printable(layer.type()), join(known));
  }
  return places;
}

void check_layer(const prototxt::Layer& layer, const std::string& place) {
  const std::string about =
      fmt::format("{}: the {} layer '{}'", place, layer.type(), printable(layer.name()));
  const LayerType type = layer_types().at(layer.type());
  if (layer.bottom_size() != type.bottoms)
    refuse("{} has {} bottoms, and takes {}", about, layer.bottom_size(), type.bottoms);
  if (layer.top_size() > (type.bottoms == 0 ? 2 : 1) || (layer.top().empty() && type.bottoms < 2))
    refuse("{} cannot have {} tops", about, layer.top_size());
  if (!type.is_loss && layer.has_loss_weight() && layer.loss_weight() != 0)
    refuse("{} has a loss_weight, and is no loss", about);
  for (const auto* map : {&layer.convolution_param(), &layer.inner_product_param()}) {
    for (const auto* filler : {&map->weight_filler(), &map->bias_filler()})
      require_among(filler->type(), kFillers, place, "filler");
  }
  const bool convolves = layer.type() == "Convolution";
  const auto& map = convolves                   ? layer.convolution_param()
                    : layer.type() == "Pooling" ? layer.pooling_param()
                                                : layer.inner_product_param();
  if ((convolves || layer.type() == "InnerProduct") && map.num_output() == 0)
    refuse("{} needs a num_output", about);
  if ((convolves || layer.type() == "Pooling") && map.kernel_size().empty() &&
      (map.kernel_h() == 0 || map.kernel_w() == 0) && !map.global_pooling())
    refuse("{} needs a kernel_size", about);
  if (type.bottoms > 0) return;
  const prototxt::Layer::Data& data = layer.data_param();
  if (data.source().empty() || data.batch_size() == 0)
    refuse("{} needs a source and a batch_size", about);
  if (data.backend() != prototxt::Layer::Data::LMDB)
    refuse("{} has the backend LEVELDB, and weft reads LMDB", about);
}

}  // namespace

Names parse_checked(std::string_view text, const std::string& name, prototxt::Net& net) {
  Names places =
      check_types(net, parse_text_format(text, name, net, UnknownFields::skip), "", name);
  parse_text_format(text, name, net);
  return places;
}

Names parse_checked(std::string_view text, const std::string& name, prototxt::Solver& solver) {
  const LineOf line_of = parse_text_format(text, name, solver, UnknownFields::skip);
  Names places = check_types(solver.net_param(), line_of, "net_param.", name);
  parse_text_format(text, name, solver);
  const auto place_of = [&](const char* field) {
    return fmt::format("{}, line {}", name, line_of(field, -1));
  };
  const auto require = [&](bool there, const char* field) {
    if (!there) refuse("{} has no {}", name, field);
  };
  require(solver.has_base_lr(), "base_lr");
  require(solver.has_max_iter(), "max_iter");
  require(solver.has_lr_policy(), "lr_policy");
  const std::string& policy = solver.lr_policy();
  require_among(policy, {"fixed", "step", "multistep", "exp", "inv", "poly"}, place_of("lr_policy"),
                "lr_policy");
  require(solver.has_gamma() || policy == "fixed" || policy == "poly", "gamma");
  require(solver.stepsize() > 0 || policy != "step", "stepsize");
  if (policy == "poly" && solver.power() != 1)
    refuse("{}: weft has the lr_policy 'poly' only with a power of 1", place_of("lr_policy"));
  require_among(solver.type(), kSolverTypes, place_of("type"), "solver of the type");
  require_among(solver.regularization_type(), {"L1", "L2"}, place_of("regularization_type"),
                "regularization_type");
  return places;
}

void check_connections(const prototxt::Solver& solver, const Names& places,
                       const std::string& name) {
  const auto& all = solver.net_param().layer();
  std::map<const prototxt::Layer*, std::string> place_of;
  for (int i = 0; i < all.size(); ++i) check_layer(all[i], place_of[&all[i]] = places[i]);
  std::set<std::string> mean_files;
  for (const prototxt::Phase phase : {prototxt::TRAIN, prototxt::TEST}) {
    std::set<std::string> blobs, scopes, shared;
    bool has_loss = false;
    const NetLayers layers = layers_in(solver, phase);
    const prototxt::Layer* data = first_of_type(layers, "Data");
    if (data == nullptr) refuse("{}: the net has no Data layer for training", name);
    for (const prototxt::Layer* layer : layers) {
      const std::string about =
          fmt::format("{}: the layer '{}'", place_of[layer], printable(layer->name()));
      const LayerType type = layer_types().at(layer->type());
      if (type.bottoms == 0 && layer != data) refuse("{} is a second Data layer", about);
      for (const std::string& bottom : layer->bottom()) {
        if (!blobs.contains(bottom))
          refuse("{} has the bottom '{}', which no earlier layer gives in {}", about,
                 printable(bottom), prototxt::Phase_Name(phase));
      }
      if (type.bottoms < 2) blobs.insert(layer->top().begin(), layer->top().end());
      const bool stores = layer->type() == "Convolution" || layer->type() == "InnerProduct" ||
                          layer->type() == "BatchNorm";
      if (stores && !scopes.insert(scope_of(*layer)).second)
        refuse("{} has the name of an earlier one", about);
      for (const auto& factors : layer->param()) {
        if (factors.has_name() && !shared.insert(factors.name()).second)
          refuse("{} shares the parameter '{}', which weft does not support", about,
                 printable(factors.name()));
      }
      has_loss = has_loss || (type.is_loss && layer->loss_weight() != 0);
    }
    if (!has_loss) refuse("{}: the net has no loss layer in {}", name, prototxt::Phase_Name(phase));
    if (data->transform_param().has_mean_file())
      mean_files.insert(data->transform_param().mean_file());
    if (mean_files.size() > 1)
      refuse("{}: the mean_file is another than in training", place_of[data]);
  }
}

}  // namespace weft
