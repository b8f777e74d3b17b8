// T5's way to learn from plain text (Raffel and others, 2020). Spans of the source give way to
// sentinel tokens, and the target is each sentinel with what it stands for:
//
//   text    the weaver sat at her loom all day
//   source  the <0> at her loom <1> EOS
//   target  <0> weaver sat <1> all day EOS
#pragma once

#include "runtime/data/dataset.h"

namespace weft {

// `open` gives rows of "tokens" for a request whose context is the length of the whole text.
std::unique_ptr<Dataset> with_corrupted_spans(
    const DataRequest& request,
    const std::function<std::unique_ptr<Dataset>(const DataRequest&)>& open);

}  // namespace weft
