#include "runtime/settings/option_table.h"

#include <algorithm>
#include <sstream>
#include <vector>

#include "layouts/messages.h"
#include "runtime/settings/data_options.h"

namespace weft {
namespace {

// The job looks these names up, since a program may bring its own models, tasks and optimizers.
void read_by_job(Settings& /*settings*/, const OptionValue& /*value*/) {}

// What one value of --data means depends on the others, so make_settings() reads them together.
void read_as_a_whole(Settings& /*settings*/, const OptionValue& /*value*/) {}

void read_rate_factor(Settings& settings, const OptionValue& value) {
  const size_t equals = value.text.rfind('=');
  if (equals == std::string::npos || equals == 0)
    refuse("{} {} is not of the form SCOPE=X", value.option, value.text);
  const std::string scope = value.text.substr(0, equals);
  settings.optimizer.rate_factors[scope] =
      parse_real(value.text.substr(equals + 1), value.option + " " + scope, 0, 1e6);
}

Names between_commas(const std::string& text) {
  Names parts;
  std::istringstream list(text);
  for (std::string part; std::getline(list >> std::ws, part, ',');) parts.push_back(part);
  return parts;
}

void read_augmentations(Settings& settings, const OptionValue& value) {
  for (const std::string& kind : between_commas(value.text)) {
    if (OptionValue{value.option, kind}.place_among({"none", "crop", "flip"}) > 0)
      settings.augment.push_back(kind);
  }
}

void read_milestones(Settings& settings, const OptionValue& value) {
  for (const std::string& step : between_commas(value.text))
    settings.schedule.milestones.push_back(parse_count(step, value.option, 0, INT64_MAX));
}

void read_checkpoint_interval(Settings& settings, const OptionValue& value) {
  settings.checkpoint_every = 0;
  settings.checkpoint_seconds = 0;
  const std::string& text = value.text;
  if (!is_time(text)) {
    settings.checkpoint_every = value.count(0);
    return;
  }
  const std::map<char, double> units = {{'s', 1}, {'m', 60}, {'h', 3600}};
  try {
    const double count = parse_real(text.substr(0, text.size() - 1), value.option, 1e-3, 1e9);
    if (units.contains(text.back())) settings.checkpoint_seconds = count * units.at(text.back());
  } catch (const InputError&) {  // The refusal below shows all of the value.
  }
  if (settings.checkpoint_seconds == 0) {
    refuse("{} is '{}', and must be a number of steps, or a time like 30s, 10m or 2h", value.option,
           text);
  }
}

}  // namespace

bool is_time(std::string_view value) {
  return !value.empty() && std::isalpha(static_cast<unsigned char>(value.back())) != 0;
}

int64_t OptionValue::count(int64_t least, int64_t most) const {
  return parse_count(text, option, least, most);
}

double OptionValue::real(double least, double most) const {
  return parse_real(text, option, least, most);
}

double OptionValue::below_one() const {
  const double value = real(0, 1);
  if (value == 1) refuse("{} is 1, and must be below 1", option);
  return value;
}

int OptionValue::place_among(const Names& words) const {
  const auto found = std::ranges::find(words, text);
  if (found == words.end()) refuse("{} cannot be '{}'. {}", option, text, suggest(text, words));
  return static_cast<int>(found - words.begin());
}

std::span<const OptionSpec> option_specs() {
  using enum OptionKind;
  using S = Settings&;
  using V = const OptionValue&;
  static const std::vector<OptionSpec> kSpecs = {
      {"model", "NAME", "", step, "The model", read_by_job},
      {"task", "NAME", "", step,
       "What it learns: classify, next-token, masked-tokens or text-to-text (default: the model's)",
       read_by_job, 2},
      {"caffe", "TEXT", "", step,
       "For the model caffe: a solver with its net inside, as --config of a solver's file sets it",
       read_by_job, 6},
      {"data", "PATH", "", training,
       "A file or folder; its format is found from its content. For a mixture, repeat it as "
       "PATH=WEIGHT",
       read_as_a_whole, 1, true},
      {"fields", "text=NAME,...", "", training,
       "Which of a record's fields are its text, label, prompt, source, messages and so on",
       [](S s, V v) { read_fields_option(v.text, s); }, 3},
      {"pack", "", "", step, "Put several completions or chats in a row, masked from each other",
       [](S s, V v) { s.pack = v.flag(); }, 3},
      {"document-masks", "", "", step, "A token attends only within its own document",
       [](S s, V v) { s.document_masks = v.flag(); }, 3},
      {"token-type", "uint16|uint32|int64", "", training,
       "Of raw tokens without a header (default uint16, which is checked)",
       [](S s, V v) {
         v.place_among({"uint16", "uint32", "int64"});
         s.token_type = v.text;
       },
       2},
      {"augment", "crop,flip", "", training,
       "Shift or mirror each training image at random; or none", read_augmentations, 6},
      {"skip-bad-examples", "", "", training,
       "Give an example that cannot be read the weight 0, and name it",
       [](S s, V v) { s.skip_bad_examples = v.flag(); }, 5},
      {"mesh", "SPEC", "", machine,
       "Axes and sizes, like data:2,model:8 (default: all:N for N ranks)",
       [](S s, V v) { s.mesh = Mesh::parse(v.text); }},
      {"layout", "RULES", "", machine,
       "Like batch:data,hidden:model; a strategy like fsdp or fsdp+tensor; none; or auto (default: "
       "batch over every axis)",
       [](S s, V v) { s.layout = v.text; }},
      {"cluster", "h100:2x8|FILE", "", step,
       "The hardware to plan for, or that --layout auto assumes",
       [](S s, V v) { s.cluster = v.text; }},
      {"device", "auto|cpu|cuda", "auto", machine, "What the ranks compute on",
       [](S s, V v) {
         s.device = v.choice<DeviceChoice>({"auto", "cpu", "cuda"});
       }},
      {"threads", "N", "0", machine, "For each CPU rank (default: its share of the granted CPUs)",
       [](S s, V v) { s.threads = static_cast<int>(v.count(0, 1024)); }},
      {"precision", "fp32|tf32|bf16", "fp32", machine, "Of the arithmetic; weights stay fp32",
       [](S s, V v) {
         s.precision = v.choice<Precision>({"fp32", "tf32", "bf16"});
       }},
      {"batch", "N", "64", machine, "Examples in a step, over all ranks",
       [](S s, V v) { s.batch = v.count(1, 1 << 24); }},
      {"micro-batches", "N", "1", machine, "Work through a batch in N parts, to save memory",
       [](S s, V v) { s.micro_batches = v.count(1, 1024); }},
      {"pipeline-chunks", "N", "", machine,
       "Pieces of the model on each stage of a pipeline (default 1; more are interleaved)",
       [](S s, V v) { s.pipeline_chunks = static_cast<int>(v.count(1, 256)); }, 4},
      {"recompute", "", "false", step, "Repeat each layer in the backward pass, to save memory",
       [](S s, V v) { s.recompute = v.flag(); }},
      {"steps", "N", "", step, "Stop after this step", [](S s, V v) { s.steps = v.count(0); }},
      {"epochs", "N", "", training, "Stop after N passes over the data",
       [](S s, V v) { s.epochs = v.count(0, 1'000'000); }},
      {"target-accuracy", "X", "", training, "Stop once the test accuracy reaches this fraction",
       [](S s, V v) { s.target_accuracy = v.real(0, 1); }},
      {"test-every", "N", "0", training,
       "Test every N steps (default: at the end; 100 with a target)",
       [](S s, V v) { s.test_every = v.count(0); }},
      {"test-limit", "N", "0", training, "Test on the first N examples only",
       [](S s, V v) { s.test_limit = v.count(0); }},
      {"optimizer", "sgd|adamw|adafactor|muon", "sgd", step, "With PyTorch's formulas",
       read_by_job},
      {"lr", "X", "", step, "The learning rate, at its highest",
       [](S s, V v) { s.schedule.rate = v.real(0); }},
      {"lr-scale", "SCOPE=X", "", step,
       "A factor on the learning rate of a scope's parameters; repeats",
       [](S s, V v) { read_rate_factor(s, v); }, 2, true},
      {"freeze", "SCOPE", "", step, "Leave a scope's parameters as they are; repeats",
       [](S s, V v) { s.frozen.push_back(v.text); }, 2, true},
      {"lora", "N", "", step,
       "Train adapters of this rank on the layers' linear maps, and freeze the rest",
       [](S s, V v) { s.lora = v.count(0, 4096); }, 3},
      {"lora-alpha", "X", "", step, "Adapters are scaled by this over the rank (default: twice it)",
       [](S s, V v) { s.lora_alpha = v.real(1e-6, 1e6); }, 3},
      {"momentum", "X", "", step, "Of SGD (default 0.9) and Muon (default 0.95)",
       [](S s, V v) { s.optimizer.momentum = v.real(0, 1); }},
      {"beta1", "X", "", step, "Of AdamW (default 0.9)",
       [](S s, V v) { s.optimizer.beta1 = v.below_one(); }, 2},
      {"beta2", "X", "", step, "Of AdamW (default 0.999)",
       [](S s, V v) { s.optimizer.beta2 = v.below_one(); }, 2},
      {"epsilon", "X", "", step, "Of AdamW (default 1e-8)",
       [](S s, V v) { s.optimizer.epsilon = v.real(0); }, 2},
      {"weight-decay", "X", "0", step, "Skips biases and norm parameters",
       [](S s, V v) { s.optimizer.weight_decay = v.real(0); }},
      {"clip-norm", "X", "0", step, "The largest norm of the gradient; 0 is off",
       [](S s, V v) { s.optimizer.clip_norm = v.real(0); }},
      {"label-smoothing", "X", "", step,
       "The share of each label that is spread over all classes, in training",
       [](S s, V v) { s.label_smoothing = v.real(0, 1); }, 2},
      {"schedule", "constant|cosine|linear|step|inverse", "cosine", step,
       "The learning rate over time",
       [](S s, V v) {
         s.schedule.kind =
             v.choice<Schedule::Kind>({"constant", "cosine", "step", "inverse", "linear"});
       }},
      {"warmup", "N", "0", step, "Steps over which the rate first rises",
       [](S s, V v) { s.schedule.warmup = v.count(0); }},
      {"min-lr", "X", "", step, "Where cosine and linear end (default 0)",
       [](S s, V v) { s.schedule.least_rate = v.real(0); }, 2},
      {"gamma", "X", "", step, "Of step (default 0.1) and inverse (default 0.0001)",
       [](S s, V v) { s.schedule.gamma = v.real(0, 1e6); }},
      {"step-size", "N", "1000", step, "step: the rate is multiplied by gamma every N steps",
       [](S s, V v) { s.schedule.step_size = v.count(1); }},
      {"step-at", "N,N,...", "", step, "step: or else after each of these steps", read_milestones,
       6},
      {"power", "X", "0.75", step, "inverse: the rate is lr * (1 + gamma * step)^-power",
       [](S s, V v) { s.schedule.power = v.real(0, 100); }},
      {"seed", "N", "0", machine, "Of weights, shuffling, dropout and sampling",
       [](S s, V v) { s.seed = v.count(0, INT64_MAX); }},
      {"no-shuffle", "", "false", step, "Take the examples in the order of the files",
       [](S s, V v) { s.shuffle = !v.flag(); }},
      {"init", "PATH", "", step,
       "Start from a safetensors file, a run, or a Hugging Face folder or name",
       [](S s, V v) { s.init = v.text; }},
      {"tokenizer", "PATH", "", machine,
       "A tokenizer.json, or a folder with a tokenizer (default: the one beside the weights)",
       [](S s, V v) { s.tokenizer = v.text; }},
      {"out", "DIR", "", training, "The run's folder (default: a new one in runs/)",
       [](S s, V v) { s.out = v.text; }},
      {"checkpoint-every", "N|TIME", "", training,
       "Save every N steps, or after a time like 30s, 10m or 2h (default 15m; 0 is only at the "
       "end)",
       read_checkpoint_interval},
      {"resume", "", "false", training, "Continue from the newest checkpoint in --out, if any",
       [](S s, V v) { s.resume = v.flag(); }},
      {"timeout", "SECONDS", "300", machine, "How long a silent rank is waited for",
       [](S s, V v) { s.timeout = v.real(0.1, 1e7); }},
      {"profile", "", "false", step, "Time every op, and write a trace of all ranks",
       [](S s, V v) { s.profile = v.flag(); }},
      {"check-numerics", "", "", step,
       "Stop at the first value that is not finite, and name its op; slow",
       [](S s, V v) { s.check_numerics = v.flag(); }, 2},
  };
  return kSpecs;
}

}  // namespace weft
