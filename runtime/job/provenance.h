// What a checkpoint says about the data that its weights were trained on.
#pragma once

#include "runtime/checkpoint/manifest.h"
#include "runtime/data/dataset.h"
#include "runtime/settings/settings.h"

namespace weft {

// What a run remembers of the data that it was trained on. Empty for other weights.
struct Provenance {
  uint64_t fingerprint = 0;
  Names class_names;
  bool dark_background = true;
  double figure_share = 20.0 / 28;

  static Provenance of(const DataInfo& data);
  std::map<std::string, std::string> to_notes() const;
};

Provenance provenance_of(const RunState& state);

// The names of the classes in the checkpoint that training will resume or start from, if any.
Names former_class_names(const Settings& settings);

}  // namespace weft
