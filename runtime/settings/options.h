// The options of a run as text, by name. They come in layers: weft's defaults, the model's, a saved
// run's, a settings file's, and the command line's.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "layouts/shape.h"

namespace weft {

struct Options {
  // By name. The values of an option that repeats stand on lines of their own.
  std::map<std::string, std::string> values;
  std::map<std::string, double> sizes;  // From --set.

  bool has(const std::string& name) const { return values.contains(name); }
  // Or the empty string.
  std::string get(const std::string& name) const;
  // The values of an option that repeats.
  Names get_all(const std::string& name) const;
  // "KEY=VALUE"
  void set_size(std::string_view assignment);
  // Takes from `below` what this does not say.
  void fill_from(const Options& below);
};

// Both refuse anything but a number in the range, and name `what` if they do.
double parse_real(std::string_view text, std::string_view what, double least, double most);
int64_t parse_count(std::string_view text, std::string_view what, int64_t least, int64_t most);

// A settings file is Protobuf text, with a field for each option. `name` says where it came from.
// `also_check` may refuse an option's value, and the error then has its line.
using OptionCheck = std::function<void(const std::string& option, const std::string& value)>;
Options parse_options(std::string_view text, std::string_view name,
                      const OptionCheck& also_check = {});
Options read_options(const std::filesystem::path& path, const OptionCheck& also_check = {});
std::string to_text(const Options& options);

}  // namespace weft
