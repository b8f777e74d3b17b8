// What a checkpoint says about the data that its weights were trained on.
#pragma once

#include "runtime/checkpoint/manifest.h"
#include "runtime/data/dataset.h"
#include "runtime/settings/settings.h"

namespace weft {

// A run's state with the data's fingerprint, its class names and what else it wants saved.
RunState state_for(const DataInfo& data);
// And back.
DataInfo provenance_of(const RunState& state);

// That of the checkpoint that training will resume or start from. Other weights have at most the
// names of their classes.
DataInfo find_provenance(const Settings& settings);

}  // namespace weft
