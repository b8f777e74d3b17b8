// The options of a run as text, by name. They come in layers: weft's defaults, the model's, a saved
// run's, a settings file's, and the command line's.
#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>

namespace weft {

// Which commands take an option.
enum class OptionKind : uint8_t {
  machine,   // Where and how a model runs: every command that runs one.
  step,      // What a training step is: train, bench and plan.
  training,  // The rest of a training run.
};

struct OptionSpec {
  std::string_view name;         // "micro-batches", which is micro_batches in files.
  std::string_view placeholder;  // Empty for a flag, whose values are "true" and "false".
  std::string_view fallback;
  OptionKind kind;
  std::string_view help;
};
std::span<const OptionSpec> option_specs();

struct Options {
  std::map<std::string, std::string> values;
  std::map<std::string, double> sizes;  // From --set.

  bool has(const std::string& name) const { return values.contains(name); }
  // Or the empty string.
  std::string get(const std::string& name) const;
  // "KEY=VALUE"
  void set_size(std::string_view assignment);
  // Takes from `below` what this does not say.
  void fill_from(const Options& below);
};

// Both refuse anything but a number in the range, and name `what` if they do.
double parse_real(std::string_view text, std::string_view what, double least, double most);
int64_t parse_count(std::string_view text, std::string_view what, int64_t least, int64_t most);

// Protobuf text of settings.proto. `name` says where it came from.
Options parse_options(std::string_view text, std::string_view name);
Options read_options(const std::filesystem::path& path);
std::string to_text(const Options& options);

}  // namespace weft
