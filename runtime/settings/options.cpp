#include "runtime/settings/options.h"

#include <array>
#include <charconv>

#include "layouts/messages.h"

namespace weft {

std::span<const OptionSpec> option_specs() {
  using enum OptionKind;
  static constexpr auto kSpecs = std::to_array<OptionSpec>({
      {"model", "NAME", "", step, "The model"},
      {"data", "PATH", "", training, "A file or folder; its format is found from its content"},
      {"mesh", "SPEC", "", machine,
       "Axes and sizes, like data:2,model:8 (default: all:N for N ranks)"},
      {"layout", "RULES", "", machine,
       "Like batch:data,hidden:model; a strategy like fsdp or fsdp+tensor; none; or auto (default: "
       "batch over every axis)"},
      {"cluster", "h100:2x8|FILE", "", step,
       "The hardware to plan for, or that --layout auto assumes"},
      {"device", "auto|cpu|cuda", "auto", machine, "What the ranks compute on"},
      {"threads", "N", "0", machine, "For each CPU rank (default: its share of the granted CPUs)"},
      {"precision", "fp32|tf32|bf16", "fp32", machine, "Of the arithmetic; weights stay fp32"},
      {"batch", "N", "64", machine, "Examples in a step, over all ranks"},
      {"micro-batches", "N", "1", machine, "Work through a batch in N parts, to save memory"},
      {"recompute", "", "false", step, "Repeat each layer in the backward pass, to save memory"},
      {"steps", "N", "", step, "Stop after this step"},
      {"epochs", "N", "", training, "Stop after N passes over the data"},
      {"target-accuracy", "X", "", training, "Stop once the test accuracy reaches this fraction"},
      {"test-every", "N", "0", training,
       "Test every N steps (default: at the end; 100 with a target)"},
      {"test-limit", "N", "0", training, "Test on the first N examples only"},
      {"optimizer", "sgd|adamw|adafactor", "sgd", step, "With PyTorch's formulas"},
      {"lr", "X", "", step, "The learning rate, at its highest"},
      {"momentum", "X", "0.9", step, "Of SGD"},
      {"weight-decay", "X", "0", step, "Skips biases and norm parameters"},
      {"clip-norm", "X", "0", step, "The largest norm of the gradient; 0 is off"},
      {"schedule", "constant|cosine|step|inverse", "cosine", step, "The learning rate over time"},
      {"warmup", "N", "0", step, "Steps over which the rate first rises"},
      {"gamma", "X", "", step, "Of step (default 0.1) and inverse (default 0.0001)"},
      {"step-size", "N", "1000", step, "step: the rate is multiplied by gamma every N steps"},
      {"power", "X", "0.75", step, "inverse: the rate is lr * (1 + gamma * step)^-power"},
      {"seed", "N", "0", machine, "Of weights, shuffling, dropout and sampling"},
      {"no-shuffle", "", "false", step, "Take the examples in the order of the files"},
      {"init", "PATH", "", step, "Start from a safetensors file, a run or a Hugging Face folder"},
      {"tokenizer", "PATH", "", machine, "A tokenizer.json (default: the one beside the weights)"},
      {"out", "DIR", "", training, "The run's folder (default: a new one in runs/)"},
      {"checkpoint-every", "N", "0", training, "Save every N steps, and not only at the end"},
      {"resume", "", "false", training, "Continue from the newest checkpoint in --out, if any"},
      {"timeout", "SECONDS", "300", machine, "How long a silent rank is waited for"},
      {"profile", "", "false", step, "Time every op, and write a trace of all ranks"},
  });
  return kSpecs;
}

std::string Options::get(const std::string& name) const {
  const auto found = values.find(name);
  return found == values.end() ? "" : found->second;
}

void Options::set_size(std::string_view assignment) {
  const auto trim = [](std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
    return text.substr(0, text.find_last_not_of(' ') + 1);
  };
  const size_t equals = assignment.find('=');
  if (equals == std::string_view::npos) refuse("--set {} is not of the form KEY=VALUE", assignment);
  const std::string key(trim(assignment.substr(0, equals)));
  sizes[key] = parse_real(trim(assignment.substr(equals + 1)), "--set " + key, 0, 1e9);
}

void Options::fill_from(const Options& below) {
  const bool says_when_to_stop = has("steps") || has("epochs");
  // A rate that suits one optimizer is far off for another.
  const bool other_optimizer =
      has("optimizer") && below.has("optimizer") && get("optimizer") != below.get("optimizer");
  for (const auto& entry : below.values) {
    if (says_when_to_stop && (entry.first == "steps" || entry.first == "epochs")) continue;
    if (other_optimizer && entry.first == "lr") continue;
    values.insert(entry);
  }
  sizes.insert(below.sizes.begin(), below.sizes.end());
}

double parse_real(std::string_view text, std::string_view what, double least, double most) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() ||
      !(value >= least && value <= most)) {
    refuse("{} is '{}', and must be a number from {} to {}", what, text, least, most);
  }
  return value;
}

int64_t parse_count(std::string_view text, std::string_view what, int64_t least, int64_t most) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < least || value > most) {
    refuse("{} is '{}', and must be a whole number from {} to {}", what, text, least, most);
  }
  return value;
}

}  // namespace weft
