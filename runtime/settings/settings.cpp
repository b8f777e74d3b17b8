#include "runtime/settings/settings.h"

#include <algorithm>

#include "layouts/messages.h"
#include "runtime/settings/strategy_names.h"

namespace weft {
namespace {

class Reader {
 public:
  explicit Reader(const Options& options) : options_(with_defaults(options)) {}

  bool has(const std::string& name) const { return options_.has(name); }
  std::string text(const std::string& name) const { return options_.get(name); }
  bool flag(const std::string& name) const { return text(name) == "true"; }
  int64_t count(const std::string& name, int64_t least, int64_t most = INT32_MAX) const {
    return parse_count(text(name), "--" + name, least, most);
  }
  double real(const std::string& name, double least, double most) const {
    return parse_real(text(name), "--" + name, least, most);
  }
  // `words` are in the order of the enumeration.
  template <class Enum>
  Enum choice(const std::string& name, const Names& words) const {
    const auto found = std::ranges::find(words, text(name));
    if (found == words.end())
      refuse("--{} cannot be '{}'. {}", name, text(name), suggest(text(name), words));
    return static_cast<Enum>(found - words.begin());
  }

 private:
  Options options_;
};

}  // namespace

Target target_of(const Settings& settings, int ranks, int rank, kernels::Backend backend) {
  const Mesh mesh = settings.mesh.value_or(Mesh({{"all", ranks}}));
  if (mesh.size() != ranks) {
    refuse(
        "the mesh {} has {} devices, but there are {} ranks. Make the sizes multiply to {}, or "
        "start {} ranks",
        to_string(mesh), mesh.size(), ranks, ranks, mesh.size());
  }
  const bool has_rules =
      !parse_strategy(settings.layout) && !settings.layout.empty() && settings.layout != "auto";
  return {has_rules ? Rules::parse(settings.layout, mesh) : Rules::everywhere("batch", mesh), rank,
          backend, settings.precision == Precision::tf32};
}

Options with_defaults(Options options) {
  for (const OptionSpec& spec : option_specs()) {
    if (!spec.fallback.empty()) options.values.emplace(spec.name, spec.fallback);
  }
  options.values.emplace("lr", options.get("optimizer") == "adamw" ? "0.001" : "0.01");
  return options;
}

Settings make_settings(const Options& options) {
  const Reader read(options);
  Settings s;
  s.data = read.text("data");
  if (read.has("mesh")) s.mesh = Mesh::parse(read.text("mesh"));
  s.layout = read.text("layout");
  s.cluster = read.text("cluster");
  s.device = read.choice<DeviceChoice>("device", {"auto", "cpu", "cuda"});
  s.threads = static_cast<int>(read.count("threads", 0, 1024));
  s.precision = read.choice<Precision>("precision", {"fp32", "tf32", "bf16"});
  s.batch = read.count("batch", 1, 1 << 24);
  s.micro_batches = read.count("micro-batches", 1, 1024);
  s.recompute = read.flag("recompute");
  if (read.has("steps")) s.steps = read.count("steps", 0);
  if (read.has("epochs")) s.epochs = read.count("epochs", 0, 1'000'000);
  if (read.has("target-accuracy")) s.target_accuracy = read.real("target-accuracy", 0, 1);
  s.test_every = read.count("test-every", 0);
  if (s.target_accuracy && s.test_every == 0) s.test_every = 100;
  s.test_limit = read.count("test-limit", 0);
  s.optimizer = {read.choice<Optimizer::Kind>("optimizer", {"sgd", "adamw", "adafactor"}),
                 read.real("momentum", 0, 1), read.real("weight-decay", 0, 1e30),
                 read.real("clip-norm", 0, 1e30)};
  s.schedule = {
      .kind = read.choice<Schedule::Kind>("schedule", {"constant", "cosine", "step", "inverse"}),
      .rate = read.real("lr", 0, 1e30),
      .warmup = read.count("warmup", 0),
      .step_size = read.count("step-size", 1),
      .power = read.real("power", 0, 100)};
  s.schedule.gamma = read.has("gamma")                         ? read.real("gamma", 0, 1e6)
                     : s.schedule.kind == Schedule::Kind::step ? 0.1
                                                               : 1e-4;
  s.seed = read.count("seed", 0, INT64_MAX);
  s.shuffle = !read.flag("no-shuffle");
  s.init = read.text("init");
  s.tokenizer = read.text("tokenizer");
  s.out = read.text("out");
  s.checkpoint_every = read.count("checkpoint-every", 0);
  s.resume = read.flag("resume");
  s.timeout = read.real("timeout", 0.1, 1e7);
  s.profile = read.flag("profile");
  return s;
}

}  // namespace weft
