#include "runtime/train/session.h"

#include <algorithm>
#include <cstring>

#include "runtime/device/discovery.h"
#include "runtime/engine/engine.h"
#include "runtime/settings/settings.h"
#include "runtime/settings/strategy_names.h"

namespace weft {
namespace {

Settings settings_of(const SessionOptions& given) {
  Options options{{{"layout", given.layout},
                   {"device", given.device},
                   {"threads", std::to_string(given.threads)},
                   {"precision", given.precision},
                   {"recompute", given.recompute ? "true" : "false"}}};
  if (!given.mesh.empty()) options.values["mesh"] = given.mesh;
  if (given.layout == "auto" || parse_strategy(given.layout)) {
    refuse(
        "the layout '{}' needs a Model, and the weft commands. A Session takes rules, such as "
        "batch:all,embed:all for FSDP",
        given.layout);
  }
  Settings settings = make_settings(options);
  settings.seed = given.seed;
  return settings;
}

// The elements of an input, after checking them against what the program declares.
const void* elements_of(const Inputs& inputs, const Feed& feed) {
  const auto found = inputs.find(feed.name);
  if (found == inputs.end()) refuse("the input '{}' is missing", feed.name);
  const void* data = std::get_if<float>(&found->second);
  size_t count = 1;
  if (const auto* floats = std::get_if<std::span<const float>>(&found->second))
    std::tie(data, count) = std::pair(floats->data(), floats->size());
  const auto* integers = std::get_if<std::span<const int32_t>>(&found->second);
  if (integers != nullptr) std::tie(data, count) = std::pair(integers->data(), integers->size());
  const DType type = integers != nullptr ? DType::i32 : DType::f32;
  if (type != feed.type || static_cast<int64_t>(count) != feed.shape.elements()) {
    refuse("the input '{}' is {}{}, but {} values of {} were given", feed.name, name_of(feed.type),
           to_string(feed.shape), count, name_of(type));
  }
  return data;
}

}  // namespace

class Session::State {
 public:
  explicit State(const SessionOptions& options) : settings_(settings_of(options)) {
    OpenedDevice opened = open_device(cluster, settings_.device, settings_.threads);
    if (cluster.rank() == 0 && !opened.why_cpu.empty()) fmt::print(stderr, "{}\n", opened.why_cpu);
    device_ = std::move(opened.device);
    programs_.emplace(target_of(settings_, cluster.size(), cluster.rank(), device_->backend()));
  }

  Routine define(const Build& build, bool training) {
    if (engine_) refuse("define every routine before the session first runs, reads or writes");
    Graph graph({training, settings_.recompute, settings_.compute_type(), settings_.seed,
                 keeps_whole_under(programs_->target())});
    for (const auto& [name, tensor] : build(Scope(graph))) graph.add_output(name, tensor);
    is_training.push_back(training);
    return {programs_->add(graph)};
  }

  Engine& engine() {
    if (!engine_) {
      programs_->complete(settings_.seed, /*checks_rules=*/!settings_.layout.empty());
      engine_.emplace(cluster, *device_, std::move(*programs_));
    }
    return *engine_;
  }

  Cluster cluster;
  std::vector<bool> is_training;
  int64_t step = 0;

 private:
  Settings settings_;
  std::unique_ptr<Device> device_;
  std::optional<Programs> programs_;
  std::optional<Engine> engine_;
};

Session::Session(const SessionOptions& options) : state_(std::make_unique<State>(options)) {}
Session::~Session() = default;

int Session::rank() const { return state_->cluster.rank(); }
int Session::ranks() const { return state_->cluster.size(); }

Routine Session::define(const Build& build) { return state_->define(build, false); }
Routine Session::define_training(const Build& build) { return state_->define(build, true); }

std::map<std::string, std::vector<float>> Session::run(Routine routine, const Inputs& inputs) {
  if (routine.number < 0 || routine.number >= std::ssize(state_->is_training))
    refuse("the routine is not one that this session defined");
  Engine& engine = state_->engine();
  // Also where this rank needs none of an input, so that all ranks refuse alike.
  for (const Feed& feed : engine.programs()[routine.number].feeds) {
    if (!Engine::provides(feed)) elements_of(inputs, feed);
  }
  if (state_->is_training[routine.number]) state_->cluster.set_step(++state_->step);
  const Results results =
      engine.run(routine.number, state_->step, [&](const Feed& feed, std::byte* out) {
        copy_box(elements_of(inputs, feed), whole_box(feed.shape), feed.box, out);
      });
  std::map<std::string, std::vector<float>> outputs;
  for (const Fetch& fetch : *results.fetches) {
    const std::span<const float> values = results[fetch.name];
    outputs[fetch.name].assign(values.begin(), values.end());
  }
  return outputs;
}

std::vector<float> Session::read(const std::string& name) {
  Engine& engine = state_->engine();
  const StateLayout::Entry& entry = engine.programs().state().at(name);
  std::string mine(entry.stored.primary ? volume(entry.stored.box) * sizeof(float) : 0, '\0');
  if (!mine.empty())
    engine.device().read_state(entry.stored.offset, std::as_writable_bytes(std::span(mine)));
  const Names parts = state_->cluster.all_gather(mine);

  const Shape& shape = entry.variable.shape;
  const Mesh& mesh = engine.programs().target().rules.mesh();
  const kernels::View whole = kernels::dense_view(0, DType::f32, shape.sizes());
  std::vector<float> values(shape.elements());
  for (int rank = 0; rank < mesh.size(); ++rank) {
    if (parts[rank].empty()) continue;
    const char* next = parts[rank].data();
    const Box box = box_of(shape, entry.layout, mesh, mesh.coordinates(rank));
    for_each_run(narrow(whole, whole_box(shape), box), [&](int64_t offset, int64_t count) {
      std::memcpy(&values[offset], next, count * sizeof(float));
      next += count * sizeof(float);
    });
  }
  return values;
}

void Session::write(const std::string& name, std::span<const float> values) {
  Engine& engine = state_->engine();
  const StateLayout::Entry& entry = engine.programs().state().at(name);
  const Shape& shape = entry.variable.shape;
  if (std::ssize(values) != shape.elements())
    refuse("'{}' is {}, but {} values were given", name, to_string(shape), values.size());
  std::vector<std::byte> mine(volume(entry.stored.box) * sizeof(float));
  copy_box(values.data(), whole_box(shape), entry.stored.box, mine.data());
  if (!mine.empty()) engine.device().write_state(entry.stored.offset, mine);
}

}  // namespace weft
