// Every option of a run, declared once: its help, its default, its field in settings files, and how
// it is read into Settings.
#pragma once

#include <span>
#include <string_view>

#include "runtime/settings/settings.h"

namespace weft {

// Which commands take an option.
enum class OptionKind : uint8_t {
  machine,   // Where and how a model runs: every command that runs one.
  step,      // What a training step is: train, bench and plan.
  training,  // The rest of a training run.
};

// One value as the user gave it. Each reading refuses what does not suit it, naming the option.
struct OptionValue {
  std::string option;  // "--lr"
  std::string text;

  bool flag() const { return text == "true"; }
  int64_t count(int64_t least, int64_t most = INT32_MAX) const;
  double real(double least, double most = 1e30) const;
  double below_one() const;
  // `words` are in the order of the enumeration.
  template <class Enum>
  Enum choice(const Names& words) const {
    return static_cast<Enum>(place_among(words));
  }
  int place_among(const Names& words) const;
};

struct OptionSpec {
  std::string_view name;  // "micro-batches", which is micro_batches in files.
  // It also gives the type in files: "N" is whole, "X" and "SECONDS" are real, "N|TIME" is
  // whole or text, and all else is text. Empty for a flag, whose values are "true" and "false".
  std::string_view placeholder;
  std::string_view fallback;  // Saved with each run. Without one, Settings has the default.
  OptionKind kind;
  std::string_view help;
  void (*read)(Settings&, const OptionValue&);
  int since_version = 1;  // Of settings files.
  bool repeats = false;
};
std::span<const OptionSpec> option_specs();

// Whether a value of an "N|TIME" option has a unit.
bool is_time(std::string_view value);

}  // namespace weft
